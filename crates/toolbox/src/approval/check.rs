//! Explains what the policy would decide, and runs nothing.

use serde::Serialize;
use stockade_api::{Refusal, printable};
use stockade_policy::{Decision, Request, Risk};

use crate::host::Toolbox;

#[derive(Debug, Serialize)]
pub struct Check {
    decision: Decision,
    pub risk: Risk,
    commands: Vec<String>,
    understood: bool,
    network: bool,
    permissions: Vec<String>,
    escalate: bool,
    reasons: Vec<String>,
    pub text: String,
}

pub fn check_request(toolbox: &Toolbox, request: Request) -> Result<Check, Refusal> {
    let verdict = toolbox.judge(&toolbox.call_view()?, request)?;
    let (decision, risk, commands, network) =
        (verdict.decision(), verdict.risk, verdict.commands(), verdict.needs_network());
    let permissions: Vec<String> = verdict.grant.permissions.iter().map(ToString::to_string).collect();
    let mut text = format!("{decision} (risk: {risk}{})", if network { "; needs the network" } else { "" });
    for (label, items) in [("because", &verdict.reasons), ("gets", &permissions), ("runs", &commands)] {
        text.extend(items.iter().map(|item| format!("\n  {label:<8}{}", printable(item))));
    }
    let (understood, escalate) = (verdict.is_understood(), verdict.grant.escalate);
    Ok(Check {
        decision,
        risk,
        commands,
        understood,
        network,
        permissions,
        escalate,
        reasons: verdict.reasons,
        text,
    })
}
