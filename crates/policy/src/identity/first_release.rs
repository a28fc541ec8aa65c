//! Version 1 of the digests, by which the questions that Stockade 0.1.0 stored are found. None is stored anew.
//!
//! That release hashed a dump of its structs. The dump is spelled out here, so that renaming or adding a field
//! cannot change it. Only strings, numbers and durations are left to the standard library's quoting.

use std::ffi::OsString;

use sha2::{Digest, Sha256};
use stockade_api::Mode;

use crate::config::{
    Approvals, BackendChoice, Config, Environment, Limits, OnOutputLimit, Pipefail, Reads, StoreConfig,
};
use crate::environment::bound_variables;
use crate::permission::{Host, NetRule, Permission};
use crate::request::{Context, Request};
use crate::rule::{Decision, Rule};

/// `environment` is the caller's whole one.
pub fn command_digest(request: &Request, config: &Config, environment: &[(OsString, OsString)]) -> String {
    let Request { key, justification, attended, .. } = request;
    hex::encode(Sha256::digest(format!(
        "({:?}, {key:?}, {justification:?}, {}, {attended}, {:?}, {})",
        request.fingerprint(),
        request.context.as_ref().map_or("None".into(), context),
        bound_variables(environment),
        settings(config),
    )))
}

/// For a file tool: its name and path, and its other arguments.
pub fn write_digest(cause: &str, details: &[(&str, &str)], in_mode: Mode) -> String {
    hex::encode(Sha256::digest(format!("({cause:?}, {details:?}, {})", mode(in_mode))))
}

fn list<'a, T: 'a>(items: impl IntoIterator<Item = &'a T>, spell: impl Fn(&T) -> String) -> String {
    format!("[{}]", items.into_iter().map(spell).collect::<Vec<_>>().join(", "))
}

fn context(Context { name, folder, variables }: &Context) -> String {
    format!("Some(Context {{ name: {name:?}, folder: {folder:?}, variables: {variables:?} }})")
}

fn mode(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => "ReadOnly",
        Mode::Workspace => "Workspace",
        Mode::FullAccess => "FullAccess",
        // That release had no other, so this finds no question.
        _ => "",
    }
}

fn settings(config: &Config) -> String {
    let backend = match config.backend {
        BackendChoice::Namespaces => "Namespaces",
        BackendChoice::Auto => "Auto",
        BackendChoice::Landlock => "Landlock",
    };
    let reads = match config.reads {
        Reads::Strict => "Strict",
        Reads::Host => "Host",
    };
    let approvals = match config.approvals {
        Approvals::OnRequest => "OnRequest",
        Approvals::Always => "Always",
        Approvals::Never => "Never",
    };
    let pipefail = match config.pipefail {
        Pipefail::Report => "Report",
        Pipefail::On => "On",
        Pipefail::Off => "Off",
    };
    let environment = match config.environment {
        Environment::Minimal => "Minimal",
        Environment::Inherit => "Inherit",
    };
    let Config { shell, track_changes, warnings, .. } = config;
    format!(
        "Config {{ mode: {}, backend: {backend}, reads: {reads}, allow: {}, deny: {}, approvals: {approvals}, \
         rules: {}, shell: {shell:?}, pipefail: {pipefail}, environment: {environment}, \
         track_changes: {track_changes}, limits: {}, store: {}, warnings: {warnings:?} }}",
        mode(config.mode),
        list(config.configured_allow(), permission),
        list(&config.deny, permission),
        list(config.rules.iter().filter(|rule| !rule.is_exact), rule),
        limits(&config.limits),
        store(&config.store),
    )
}

fn permission(permission: &Permission) -> String {
    match permission {
        Permission::Read(path) => format!("Read({path:?})"),
        Permission::Write(path) => format!("Write({path:?})"),
        Permission::Port(port) => format!("Port({port})"),
        Permission::Socket(path) => format!("Socket({path:?})"),
        Permission::Device(path) => format!("Device({path:?})"),
        Permission::Secret(name) => format!("Secret({name:?})"),
        // That release had none of these, so this finds no question.
        Permission::Agent(_)
        | Permission::UserNamespaces
        | Permission::GateSecret(..)
        | Permission::Http(_) => permission.to_string(),
        Permission::Net(NetRule { host, port }) => {
            let host = match host {
                Host::Any => "Any".into(),
                Host::Below(name) => format!("Below({name:?})"),
                Host::Name(name) => format!("Name({name:?})"),
                Host::Address(address) => format!("Address({address})"),
                Host::Localhost => "Localhost".into(),
            };
            format!("Net(NetRule {{ host: {host}, port: {port:?} }})")
        }
    }
}

fn rule(Rule { prefix, decision, permissions, escalate, reason, folder, .. }: &Rule) -> String {
    let decision = match decision {
        Decision::Allow => "Allow",
        Decision::Ask => "Ask",
        Decision::Deny => "Deny",
    };
    format!(
        "Rule {{ prefix: {prefix:?}, decision: {decision}, permissions: {}, escalate: {escalate}, \
         reason: {reason:?}, folder: {folder:?}, is_exact: false }}",
        list(permissions, permission)
    )
}

fn limits(limits: &Limits) -> String {
    let Limits { timeout, max_lifetime, grace, stored_output, state, workspace_state, .. } = limits;
    let Limits { memory, cpu, processes, file_size, open_files, .. } = limits;
    let on_output_limit = match limits.on_output_limit {
        OnOutputLimit::Kill => "Kill",
        OnOutputLimit::Rotate => "Rotate",
    };
    format!(
        "Limits {{ timeout: {timeout:?}, max_lifetime: {max_lifetime:?}, grace: {grace:?}, \
         stored_output: {stored_output}, on_output_limit: {on_output_limit}, state: {state}, \
         workspace_state: {workspace_state:?}, memory: {memory:?}, cpu: {cpu:?}, processes: {processes:?}, \
         file_size: {file_size:?}, open_files: {open_files:?} }}"
    )
}

fn store(StoreConfig { quota, max_file, url, tenant, workspace, untrusted }: &StoreConfig) -> String {
    format!(
        "StoreConfig {{ quota: {quota}, max_file: {max_file}, url: {url:?}, tenant: {tenant:?}, \
         workspace: {workspace:?}, untrusted: {untrusted:?} }}"
    )
}
