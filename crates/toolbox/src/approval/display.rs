//! A question as a person reads it.

use stockade_api::{printable, printable_lines};
use stockade_journal::Approval;

/// With its label, a line of the summary fits 80 columns.
const SUMMARY_CHARS: usize = 56;

/// Three short lines, for a form that shows no more. They say when they are not all of it.
pub fn summarize_approval(approval: &Approval) -> String {
    let labelled = |label: &str, text: &str| {
        let (first, whole) = (printable(text.lines().next().unwrap_or_default()), printable(text));
        match first == whole && whole.chars().count() <= SUMMARY_CHARS {
            true => format!("{label}: {whole}"),
            false => format!("{label} (cut): {first:.SUMMARY_CHARS$}…"),
        }
    };
    let grant = match (approval.escalate, approval.permissions.len()) {
        (true, _) => "Gets: NO SANDBOX".into(),
        (false, 0) => "Gets: no more access".into(),
        // Only the wide ones, so that no cut can hide them.
        (false, all) if !approval.wide.is_empty() => {
            let more = if all > approval.wide.len() { " and more" } else { "" };
            labelled("Gets WIDE access", &(approval.wide.join(", ") + more))
        }
        (false, _) => labelled("Gets", &approval.permissions.join(", ")),
    };
    let command = labelled("Command", approval.command.trim_end_matches('\n'));
    let mut others: Vec<&str> = approval.details.iter().map(|(label, _)| label.as_str()).collect();
    others.dedup();
    let others = if others.is_empty() { String::new() } else { format!("Also: {}. ", others.join(", ")) };
    format!("{grant}. Risk: {}.\n{command}\n{others}`stockade approvals` shows all of it.", approval.risk)
}

/// All of it, with nothing that could move a cursor, reorder text or pass for another field.
pub fn describe(approval: &Approval) -> String {
    let mut text = format!("Approval {}, for the session {}", approval.approval_id, approval.session);
    for (label, value) in fields_of(approval) {
        for (index, line) in value.split('\n').enumerate() {
            text += &format!("\n  {:<13} │ {line}", if index == 0 { &label } else { "" });
        }
    }
    text
}

/// A label and a text for each. Of the characters that do not print, only line ends and tabs are left.
pub fn fields_of(approval: &Approval) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    let mut field = |label: &str, value: &str| {
        fields.push((label.into(), printable_lines(value)));
    };
    field("command", approval.command.trim_end_matches('\n'));
    field("folder", &approval.workdir.to_string_lossy());
    approval.details.iter().for_each(|(label, value)| field(label, value));
    approval.justification.iter().for_each(|justification| field("justification", justification));
    approval.last_denial.iter().for_each(|denial| field("last denial", denial));
    field("risk", &approval.risk.to_string());
    approval.reasons.iter().for_each(|reason| field("because", reason));
    for permission in &approval.permissions {
        field(if approval.wide.contains(permission) { "gets (WIDE)" } else { "gets" }, permission);
    }
    if approval.escalate {
        field("gets", "NO SANDBOX: everything that you can read, change or reach");
    }
    fields
}
