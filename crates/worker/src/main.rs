//! `stockade`, with Temporal's SDK built in. The plain program hands over to this one for the verbs that need it.

mod activities;
mod client;
mod following;
mod serving;
mod workflow;

use std::process::ExitCode;
use std::sync::Arc;

use stockade_api::{ErrorCode, Refusal};
use stockade_fleet::Draft;
use stockade_flow::fleet::{Audience, Fleet, Notify, SubmitSettings, WorkerSettings};
use stockade_flow::{Flow, FlowReport, RunOptions};
use stockade_toolbox::{CallControl, Options, Toolbox};

use client::Temporal;

struct OnTemporal;

impl Fleet for OnTemporal {
    fn serve(
        &self,
        options: Options,
        settings: WorkerSettings,
        notify: Notify,
        control: Arc<CallControl>,
    ) -> Result<(), Refusal> {
        serving::serve(options, settings, notify, control)
    }

    fn submit(
        &self,
        toolbox: &Toolbox,
        flow: &Flow,
        options: &RunOptions,
        settings: SubmitSettings,
        notify: Notify,
    ) -> Result<String, Refusal> {
        let nothing_ran = |refusal: Refusal| Refusal::new(refusal.code, format!("Nothing ran. {refusal}"));
        let draft = Draft::new(toolbox, flow)?;
        let temporal = Temporal::connect(&client::runtime()?).map_err(nothing_ran)?;
        temporal.await_worker(&settings.queue).map_err(nothing_ran)?;
        let (run, submission) = draft.upload(options, &temporal.address, &settings.queue, &notify)?;
        temporal.start(&submission, settings.worker_timeout).map_err(|refusal| {
            let advice = format!(
                "`{} flow status {run}` tells whether the run has started, and clears it away if not.",
                toolbox.command()
            );
            Refusal::new(ErrorCode::Unconfirmed, format!("{refusal} {advice}"))
        })?;
        Ok(run)
    }

    fn follow(
        &self,
        toolbox: &Toolbox,
        run: &str,
        audience: Audience,
    ) -> Result<Option<FlowReport>, Refusal> {
        following::follow(toolbox, run, audience)
    }
}

fn main() -> ExitCode {
    stockade::init();
    stockade::cli::main(Some(&OnTemporal))
}
