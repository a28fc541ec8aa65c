//! The digests under which approvals are stored.
//!
//! Each struct is taken apart in full, so that a new field does not compile until it has been considered here.

mod digest;
pub mod first_release;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::config::{Config, Limits, StoreConfig};
use crate::environment::bound_variables;
use crate::request::{Context, Request};
use crate::rule::Rule;
pub use digest::Identity;

impl Request {
    /// Identifies all that an approval is bound to, but for the session.
    pub fn digest(&self, config: &Config, environment: &[(OsString, OsString)]) -> String {
        let mut identity = Identity::new("command approval", 2);
        identity
            .field("request", self.fingerprint())
            .each("key", self.key.iter().filter(|_| !self.is_key_for_transport))
            .each("justification", &self.justification)
            .each("context", self.context.as_ref().map(Context::digest))
            .shown("attended", self.attended)
            .field("config", config.digest());
        for (name, value) in bound_variables(environment) {
            identity.field("variable", name.as_bytes()).field("value", value.as_bytes());
        }
        identity.finish()
    }
}

impl Context {
    fn digest(&self) -> String {
        let Self { name, folder, variables: _ } = self;
        let mut identity = Identity::new("context", 1);
        identity.field("name", name).field("variables", self.variables_digest());
        if let Some(folder) = folder {
            identity.field("folder", folder.as_os_str().as_bytes());
        }
        identity.finish()
    }

    /// Leaves out the folder, which a call's `workdir` replaces.
    pub fn variables_digest(&self) -> String {
        let mut identity = Identity::new("context variables", 1);
        for (name, value) in &self.variables {
            match value {
                Some(value) => identity.field("set", name.as_bytes()).field("value", value.as_bytes()),
                None => identity.field("unset", name.as_bytes()),
            };
        }
        identity.finish()
    }
}

impl Config {
    /// Identifies the settings in force. Saved rules and grants are left out, since saving one must not void the
    /// approval of another request. So are warnings, which are about settings that have no effect.
    pub fn digest(&self) -> String {
        let Self {
            mode,
            backend,
            reads,
            allow: _,
            saved: _,
            deny,
            approvals,
            rules,
            shell,
            pipefail,
            environment,
            track_changes,
            // It gives no access, so an approval holds either way.
            folder_renames: _,
            // An approval is for one session, whose image never changes.
            image: _,
            credential_headers,
            limits,
            store,
            warnings: _,
        } = self;
        let mut identity = Identity::new("config", 1);
        identity
            .keyword("mode", mode)
            .keyword("backend", backend)
            .keyword("reads", reads)
            .each("allow", self.configured_allow())
            .each("deny", deny)
            .each("credential header", credential_headers)
            .keyword("approvals", approvals)
            .field("shell", shell)
            .keyword("pipefail", pipefail)
            .keyword("environment", environment)
            .shown("track_changes", track_changes);
        add_limits(&mut identity, limits);
        add_store(&mut identity, store);
        rules.iter().filter(|rule| !rule.is_exact).for_each(|rule| add_rule(&mut identity, rule));
        identity.finish()
    }
}

fn add_limits(identity: &mut Identity, limits: &Limits) {
    let Limits {
        timeout,
        max_lifetime,
        grace,
        stored_output,
        on_output_limit,
        state,
        workspace_state,
        memory,
        cpu,
        processes,
        file_size,
        open_files,
    } = limits;
    identity
        .shown("limits.timeout", timeout.as_nanos())
        .shown("limits.max_lifetime", max_lifetime.as_nanos())
        .shown("limits.grace", grace.as_nanos())
        .shown("limits.stored_output", stored_output)
        .keyword("limits.on_output_limit", on_output_limit)
        .shown("limits.state", state)
        .each("limits.workspace_state", workspace_state)
        .each("limits.memory", memory)
        .each("limits.cpu", cpu.map(|time| time.as_nanos()))
        .each("limits.processes", processes)
        .each("limits.file_size", file_size)
        .each("limits.open_files", open_files);
}

fn add_store(identity: &mut Identity, store: &StoreConfig) {
    let StoreConfig { quota, max_file, url, tenant, workspace, untrusted } = store;
    identity
        .shown("store.quota", quota)
        .shown("store.max_file", max_file)
        .each("store.url", url)
        .each("store.tenant", tenant)
        .each("store.workspace", workspace)
        .each("store.untrusted", untrusted);
}

fn add_rule(identity: &mut Identity, rule: &Rule) {
    let Rule { prefix, decision, permissions, escalate, reason, folder, is_exact: _ } = rule;
    identity
        .keyword("rule.decision", decision)
        .each("rule.prefix", prefix)
        .each("rule.permission", permissions)
        .shown("rule.escalate", escalate)
        .each("rule.reason", reason);
    if let Some(folder) = folder {
        identity.field("rule.folder", folder.as_os_str().as_bytes());
    }
}
