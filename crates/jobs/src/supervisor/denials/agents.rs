//! Knows a failure to sign or log in by the messages of ssh, gpg and git.

use stockade_policy::{Agent, Permission};
use stockade_sandbox::AgentAccess;

use super::Evidence;

/// In lower case, here and below.
const SSH_FAILURES: &[&str] = &[
    "couldn't get agent socket",
    "couldn't load public key",
    "error connecting to agent",
    "host key verification failed",
    "no private key found for",
    "open a connection to your authentication agent",
    "permission denied (publickey",
];
const GPG_FAILURES: &[&str] = &[
    "can't connect to the agent",
    "can't connect to the gpg-agent",
    "gpg failed to sign",
    "no agent running",
    "no default secret key",
    "no secret key",
];
const GPG_HOME_FAILURES: &[&str] =
    &["gpg: failed to create temporary file", "gpg: fatal: can't create directory", "gpg: keyblock resource"];

/// The agents that a failed job seems to have wanted and was not allowed. Also returns a hint, for one that it
/// was allowed and that did not answer. `output` is in lower case.
pub(super) fn wanted(evidence: &Evidence<'_>, output: &str) -> (Vec<Agent>, Option<&'static str>) {
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    // The key would be the next thing missing, so both can be asked for at once.
    let is_logging_in =
        output.contains("ssh: could not resolve hostname") && !evidence.command.contains(" -i ");
    let cannot_use_gpg_home = mentions(GPG_HOME_FAILURES) && output.contains("/.gnupg");
    let layout = evidence.layout;
    let (mut agents, mut hint) = (Vec::new(), None);
    for (agent, access, is_failure, may_want) in [
        (Agent::Ssh, &layout.ssh_agent, mentions(SSH_FAILURES), is_logging_in),
        (Agent::Gpg, &layout.gpg_agent, mentions(GPG_FAILURES), cannot_use_gpg_home),
    ] {
        match access {
            AgentAccess::NotAllowed if is_failure || may_want => agents.push(agent),
            AgentAccess::NotRunning | AgentAccess::At(_) if is_failure && !access.answers() => {
                hint = Some(agent.how_to_start());
            }
            _ => {}
        }
    }
    (agents, hint)
}

/// Whether `permission` would open some of the folder in which this agent's keys are.
pub(super) fn makes_needless(agent: Agent, permission: &Permission, output: &str) -> bool {
    let Some(path) = permission.path() else { return false };
    let is_in = |folder: &str| path.iter().any(|name| name == folder);
    match agent {
        Agent::Ssh => is_in(".ssh"),
        // Its home can be anywhere, and it names that when it cannot use it.
        Agent::Gpg => {
            let shown = path.to_string_lossy().to_lowercase();
            let names_it = |line: &str| {
                line.contains(&shown) && GPG_HOME_FAILURES.iter().any(|start| line.starts_with(start))
            };
            is_in(".gnupg") || output.lines().any(names_it)
        }
    }
}
