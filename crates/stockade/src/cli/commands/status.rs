use stockade_api::{Refusal, ToolResult, printable};
use stockade_clients::Connection;
use stockade_toolbox::{Options, Toolbox, saved_grants, tools};

use super::setup::terminal;
use crate::cli::print::{print_json, print_line};

pub fn status(toolbox: &Toolbox, options: &Options, json: bool) -> anyhow::Result<u8> {
    let (result, clients) = status_report(toolbox, options)?;
    if !json {
        return print_line(&result.text).map(|()| 0);
    }
    let mut fields = serde_json::to_value(result)?;
    fields["clients"] = serde_json::to_value(clients)?;
    fields["grants"] = serde_json::to_value(saved_grants(toolbox)?)?;
    print_json(&fields).map(|()| 0)
}

/// What a model's `sandbox_status` says, and for a person also the clients.
pub(super) fn status_report(
    toolbox: &Toolbox,
    options: &Options,
) -> Result<(ToolResult, Vec<Connection>), Refusal> {
    let mut result = ToolResult::from(tools::sandbox_status(toolbox)?);
    let (clients, unknown) = match terminal(options, &toolbox.config()?) {
        Ok(terminal) => stockade_clients::inspect(&terminal, toolbox.workspace()),
        Err(error) => (Vec::new(), vec![format!("Which are connected is unknown. {error:#}.")]),
    };
    let mut lines = Vec::new();
    for connection in &clients {
        lines.push(format!("  - {}: connected, by {}", connection.client, connection.file.display()));
        lines.extend(connection.warnings.iter().map(|warning| format!("    warning: {warning}")));
        result
            .notes
            .extend(connection.warnings.iter().map(|warning| format!("{}: {warning}", connection.client)));
    }
    lines.extend(unknown.iter().map(|note| format!("  - {note}")));
    result.notes.extend(unknown);
    result.text +=
        if lines.is_empty() { "\nclients: none. Connect one with `stockade setup`" } else { "\nclients:" };
    result.text.extend(lines.iter().map(|line| format!("\n{}", printable(line))));
    Ok((result, clients))
}
