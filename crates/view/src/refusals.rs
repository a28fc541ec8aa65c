//! The refusals that more than one module gives.

use stockade_policy::{ErrorCode, Refusal};

pub fn misconfigured(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidConfig, message)
}

pub fn beyond_landlock(what: &str) -> Refusal {
    let message =
        format!("Nothing ran: the Landlock backend cannot {what}. Change the policy, or use namespaces.");
    Refusal::new(ErrorCode::SandboxUnavailable, message)
}

pub fn no_session(name: &str) -> Refusal {
    let message = format!(
        "There is no session {name}: it was never made, has been dropped, or has expired. Make a new one."
    );
    Refusal::new(ErrorCode::NoSession, message)
}
