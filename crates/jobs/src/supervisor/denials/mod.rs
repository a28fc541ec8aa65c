//! Names the permissions that would have let a job through.

mod agents;
mod files;
mod namespaces;
mod network;

use stockade_gate::Findings;
use stockade_output::{Log, plain_ends};
use stockade_policy::{Permission, Plan};
use stockade_sandbox::{Layout, has_landlock_behind_mounts};

pub(super) const MAX_DENIED: usize = 10;
/// Of each end of each stream.
const SCANNED: u64 = 256 << 10;

const FORBIDDEN: &str = "The configuration's `deny` forbids something that it seems to have tried, and no permission overrides that.";

/// Error texts in lower case, each with the hint to give when no permission can be named.
const HINTS: &[(&[&str], &str)] = &[
    (&["read-only file system", "erofs"], "A write outside the writable folders needs write:PATH."),
    (
        &["device or resource busy"],
        "A protected path, and a folder that holds one, cannot be removed or renamed in the sandbox.",
    ),
    (
        &["value too large for defined data type", "eoverflow"],
        "The session cannot copy a file or folder of the home whose owner or group is not the user's own. On the host, \
         `chown` it to those, or use a write: permission for it.",
    ),
    (&["network is unreachable", "enetunreach"], "The network is off. An address needs net:ADDRESS:PORT."),
    (
        &["\"no new privileges\"", "must be owned by uid 0"],
        "Setuid programs such as sudo gain nothing in the sandbox.",
    ),
];

/// What a job ran under, and what it said.
pub(super) struct Evidence<'a> {
    pub layout: &'a Layout,
    pub plan: &'a Plan,
    /// The start of the script, or the arguments.
    pub command: &'a str,
    pub findings: &'a Findings,
    /// What the guards have kept from the host.
    pub refused_writes: &'a [std::path::PathBuf],
    pub has_failed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Denials {
    pub denied: Vec<String>,
    /// Those of `denied` that the resolver, the gate or a guard refused. Output can say anything, so the rest is a guess.
    pub seen: Vec<String>,
    pub likely: Option<String>,
}

/// The part of a job's output that is read for signs of a denial.
pub(super) fn scanned(logs: &[Log]) -> String {
    logs.iter().flat_map(|log| plain_ends(log, SCANNED)).collect()
}

pub(super) fn find(evidence: &Evidence<'_>, output: &str) -> Denials {
    let mut refused = network::refused(evidence, output);
    refused.extend(evidence.refused_writes.iter().cloned().map(Permission::Write));
    let (mut permissions, mut likely) = files::denied(evidence, output);
    permissions.extend(refused.iter().cloned().chain(network::unreachable_addresses(evidence, output)));
    // Programs that get by without these mention them too.
    let failure = if evidence.has_failed { output.to_lowercase() } else { String::new() };
    let (agents, no_agent) = agents::wanted(evidence, &failure);
    for agent in agents {
        permissions.retain(|permission| !agents::makes_needless(agent, permission, &failure));
        permissions.push(Permission::Agent(agent));
    }
    permissions
        .extend(namespaces::is_wanted(evidence.layout, &failure).then_some(Permission::UserNamespaces));
    likely = likely.or(no_agent);

    if permissions.extract_if(.., |permission| evidence.plan.denials.forbid(permission)).count() > 0 {
        likely = Some(FORBIDDEN);
    }
    let mut denied = Vec::new();
    for permission in permissions.iter().map(Permission::to_string) {
        // A path that no permission can spell is left to the hint.
        if denied.len() < MAX_DENIED
            && permission.len() < 300
            && permission.parse::<Permission>().is_ok()
            && !denied.contains(&permission)
        {
            denied.push(permission);
        }
    }
    if likely.is_none() && denied.is_empty() && evidence.has_failed {
        likely = hint(&failure, evidence.layout);
    }
    let seen =
        denied.iter().filter(|name| refused.iter().any(|seen| seen.to_string() == **name)).cloned().collect();
    Denials { denied, seen, likely: network::distrust(evidence).or(likely.map(String::from)) }
}

fn hint(output: &str, layout: &Layout) -> Option<&'static str> {
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    let refused_socket = mentions(&["could not resolve", "name resolution", "eai_again", "couldn't connect"])
        || mentions(&["socket", "listen", "connect"]) && mentions(&["operation not permitted"]);
    if !layout.uses_namespaces && refused_socket {
        return Some(
            "With the Landlock backend there is no network, not even a loopback. `stockade status` has the fix.",
        );
    }
    if !layout.uses_namespaces && mentions(&["out of pty devices", "/dev/ptmx", "openpty"]) {
        return Some(
            "With the Landlock backend a command cannot open terminals of its own. Give it one with `tty`.",
        );
    }
    if !layout.uses_namespaces && !has_landlock_behind_mounts() && mentions(&["cross-device link", "exdev"]) {
        return Some(
            "With the Landlock backend on this kernel, no file can be renamed or linked into another folder. \
             `stockade status` has the fix.",
        );
    }
    let general = || HINTS.iter().find(|(phrases, _)| mentions(phrases)).map(|&(_, hint)| hint);
    namespaces::hint(layout, output).or_else(general)
}
