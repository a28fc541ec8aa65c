//! The verbs for flows on many machines.

use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use stockade_api::{ErrorCode, Refusal, printable};
use stockade_flow::fleet::{Audience, Fleet, Notify, WorkerSettings};
use stockade_flow::parts::read_run;
use stockade_flow::{AllowedServer, Event, StepStatus};
use stockade_toolbox::{ImagePattern, Options, Toolbox};

use super::attend::interrupted_by_signals;
use super::live::Live;
use super::report::print_report;
use crate::cli::exit;
use crate::cli::print::warn;

/// Stockade with Temporal's SDK, which is too large to load for every command.
const PROGRAM: &str = "stockade-worker";
pub(super) const DEFAULT_QUEUE: &str = "stockade";

pub const WORKER_EXAMPLES: &str = "Temporal's own TEMPORAL_ variables and profile say where it is, and store.url names the bucket.

Examples:
  stockade worker --slots 8
  stockade worker --allow-server LLM_KEY@https://llm.example.com --allow-image 'debian:*' --allow net:packages.example.com";

#[derive(Debug, Args)]
pub struct Worker {
    /// Temporal's task queue
    #[arg(long, env = "TEMPORAL_TASK_QUEUE", default_value = DEFAULT_QUEUE, value_name = "NAME")]
    queue: String,
    /// How many steps and items it runs at once
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    slots: u16,
    /// A model's or an MCP server's address that flows may use, and a variable that it may be sent; repeats. Anthropic's and OpenAI's are allowed with their usual keys
    #[arg(long, value_name = "[NAME@]URL")]
    allow_server: Vec<AllowedServer>,
    /// An image that a flow may choose, and so have pulled. A `*` at its end stands for any rest; repeats
    #[arg(long, value_name = "REF")]
    allow_image: Vec<ImagePattern>,
}

pub fn worker(fleet: Option<&dyn Fleet>, options: Options, worker: Worker) -> anyhow::Result<u8> {
    let Worker { queue, slots, allow_server: servers, allow_image: images } = worker;
    let (fleet, settings) =
        (provided(fleet)?, WorkerSettings { queue, slots: slots.into(), servers, images });
    fleet.serve(options, settings, notify(), interrupted_by_signals()?)?;
    Ok(0)
}

pub(super) fn worker_timeout(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if (5..=86_400).contains(&time.as_secs()) { Ok(time) } else { Err("give from 5s to 24h".into()) }
}

pub(super) fn notify() -> Notify {
    Arc::new(|line| warn(printable(line)))
}

/// With none, this process becomes the program that has one, with the same arguments.
pub(super) fn provided(fleet: Option<&dyn Fleet>) -> Result<&dyn Fleet, Refusal> {
    fleet.ok_or_else(|| {
        let beside = std::env::current_exe().map(|own| own.with_file_name(PROGRAM)).ok().filter(|path| path.exists());
        let error = std::process::Command::new(beside.unwrap_or(PROGRAM.into())).args(std::env::args_os().skip(1)).exec();
        let problem = match error.kind() {
            std::io::ErrorKind::NotFound => "it is neither beside `stockade` nor on the PATH".into(),
            _ => format!("it cannot be started ({error})"),
        };
        let message = format!(
            "Nothing ran: flows on Temporal take the program {PROGRAM}, and {problem}. In a clone of Stockade, \
             `cargo install --locked --path crates/worker` installs it."
        );
        Refusal::new(ErrorCode::Unsupported, message)
    })
}

/// `flow status` and `flow stop`.
pub(super) fn follow(
    fleet: Option<&dyn Fleet>,
    toolbox: &Toolbox,
    run: &str,
    stops_run: bool,
    json: bool,
) -> anyhow::Result<u8> {
    let past = read_run(toolbox, run)?;
    let report = match (&past.submission, past.collected.clone()) {
        (None, None) => {
            let message = format!(
                "The run {run} is not on Temporal. One on this machine ends with Ctrl-C or with its process, and the console of `stockade serve` shows it."
            );
            return Err(Refusal::new(ErrorCode::Unsupported, message).into());
        }
        (None, report) => report,
        (Some(_), _) => {
            let (fleet, live) = (provided(fleet)?, Arc::new(Live::new(toolbox.clone())?));
            live.begin(past.budget_usd, past.total().dollars());
            let (display, voice) = (Arc::clone(&live), Arc::clone(&live));
            let audience = Audience {
                // By now the worker's model has been told that nobody is there to approve.
                listener: Box::new(move |event| {
                    if !matches!(event, Event::Approval { .. }) {
                        display.show(event)
                    }
                }),
                notify: Arc::new(move |line| voice.print(&format!("stockade: {}", printable(line)))),
                control: interrupted_by_signals()?,
                stops_run,
            };
            let report = fleet.follow(toolbox, run, audience);
            live.clear();
            report?
        }
    };
    let Some(report) = report else {
        warn(format_args!("The run has NOT been stopped. {}", advice(toolbox, run)));
        return Ok(exit::INTERRUPTED);
    };
    print_report(toolbox, &report, past.budget_usd, json)?;
    Ok(if stops_run || report.status == StepStatus::Completed { 0 } else { exit::FAILED })
}

pub(super) fn advice(toolbox: &Toolbox, run: &str) -> String {
    let command = toolbox.command();
    format!(
        "The run is on Temporal, and needs no terminal. `{command} flow status {run}` follows it and collects its result, and `{command} flow stop {run}` ends it."
    )
}
