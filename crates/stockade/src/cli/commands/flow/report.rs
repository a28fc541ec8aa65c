//! A run and its steps, as a person reads them.

use serde_json::json;
use stockade_api::{name_some, printable, printable_lines};
use stockade_flow::{FlowReport, StepReport, StepStatus};
use stockade_toolbox::Toolbox;

use crate::cli::print::{print_json, print_line};

pub(super) fn word(status: StepStatus) -> String {
    json!(status).as_str().unwrap_or_default().into()
}

/// A model's text must not be able to move the cursor.
pub(super) fn lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(printable_lines)
}

pub(super) fn print_report(
    toolbox: &Toolbox,
    report: &FlowReport,
    budget_usd: f64,
    json: bool,
) -> anyhow::Result<()> {
    if json {
        return print_json(report);
    }
    report.steps.iter().try_for_each(|step| print_line(&describe(step)))?;
    print_line(&summary(toolbox, report, budget_usd))
}

fn describe(step: &StepReport) -> String {
    let mut text = format!("{}: {} (${:.4})", printable(&step.name), word(step.status), step.cost_usd);
    let own = step.error.as_ref().into_iter().chain(Some(&step.conclusion).filter(|_| step.items.is_empty()));
    let kept =
        if step.status == StepStatus::Completed { "Its other tries are kept" } else { "Its work is kept" };
    let items: Vec<String> = step.items.iter().map(describe).collect();
    text.extend(own.chain(&step.notes).flat_map(|part| lines(part)).map(|line| format!("\n  {line}")));
    text.extend((!step.kept_forks.is_empty()).then(|| format!("\n  {kept}: {}", step.kept_forks.join(" "))));
    text.extend(items.iter().flat_map(|item| item.lines()).map(|line| format!("\n  {line}")));
    text
}

pub(super) fn summary(toolbox: &Toolbox, report: &FlowReport, budget_usd: f64) -> String {
    let FlowReport { status, run, cost_usd, trace, notes, .. } = report;
    let notes: String = notes.iter().map(|note| printable(note) + "\n").collect();
    let tasks = report.steps.iter().flat_map(|step| [step].into_iter().chain(&step.items));
    let kept: Vec<&String> =
        report.kept_forks.iter().chain(tasks.flat_map(|task| &task.kept_forks)).collect();
    let (command, names) = (toolbox.command(), name_some(&kept));
    let kept = (!kept.is_empty()).then(|| {
        format!(
            "Work that was not merged is kept in forks: {names}. `stockade --session NAME diff --all` shows one, \
             `{command} merge NAME` takes it, and `{command} drop --force NAME` gives it up.\n"
        )
    });
    format!(
        "{notes}{}Run {run} {}: ${cost_usd:.4} of ${budget_usd}. Trace: {}",
        kept.unwrap_or_default(),
        word(*status),
        trace.display()
    )
}
