use std::io::{self, IsTerminal};
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use stockade_flow::{Flow, FlowReport, RunOptions, StepStatus};
use stockade_toolbox::{CallControl, Toolbox};

use super::live::Live;
use crate::cli::commands::run::ignores_hang_up;
use crate::cli::exit;
use crate::cli::print::warn;

/// Runs it with a live display, and ends it at Ctrl-C. Also returns the exit code.
pub(super) fn attend(
    toolbox: &Toolbox,
    flow: &Flow,
    mut options: RunOptions,
) -> anyhow::Result<(FlowReport, u8)> {
    toolbox.config()?.warnings.iter().for_each(warn);
    let control = interrupted_by_signals()?;
    let live = Arc::new(Live::new(toolbox.clone())?);
    let display = Arc::clone(&live);
    options.waits_for_approval = io::stderr().is_terminal();
    let report = stockade_flow::run(
        toolbox,
        flow,
        options.on_event(move |event| display.show(event)),
        Some(Arc::clone(&control)),
    );
    live.clear();
    let report = report?;
    let code = match report.status {
        StepStatus::Completed => 0,
        _ if control.is_interrupted() => exit::INTERRUPTED,
        _ => exit::FAILED,
    };
    Ok((report, code))
}

/// A second signal has its usual effect.
pub(super) fn interrupted_by_signals() -> io::Result<Arc<CallControl>> {
    let ending = [SIGINT, SIGQUIT, SIGTERM].into_iter().chain((!ignores_hang_up()).then_some(SIGHUP));
    let (control, mut signals) = (Arc::new(CallControl::new()?), Signals::new(ending)?);
    let interrupter = Arc::clone(&control);
    std::thread::spawn(move || {
        for signal in signals.forever() {
            // A closing terminal and its shell each send a hang-up.
            if interrupter.is_interrupted() && signal != SIGHUP {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            interrupter.cancel();
        }
    });
    Ok(control)
}
