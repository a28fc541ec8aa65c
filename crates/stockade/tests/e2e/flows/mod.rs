//! Agent steps and flows, against a scripted model.

mod agents;
mod budget;
mod forks;
mod graph;
pub mod model;
mod refusals;
mod scripts;
mod servers;
mod services;
mod steps;
mod verify;
mod wire;

use std::process::Command;

use serde_json::Value;

use crate::support::*;
use model::{Model, SERVICES};

const APIS: [&str; 3] = ["anthropic", "openai", "openai-responses"];
const KEY: &str = "a-key-that-looks-harmless";

/// A token of input costs a millionth of a dollar, and one of output ten. `service` is a name in [`SERVICES`].
pub fn write_flow(scratch: &Scratch, model: &Model, service: &str, top: &str, rest: &str) {
    let (.., api, path) = SERVICES.into_iter().find(|(_, name, ..)| *name == service).unwrap();
    let price = "{ input = 1, output = 10, cache_read = 0.5, cache_write = 2 }";
    let model = format!(
        "[model]\napi = '{api}'\nname = 'm'\nbase_url = '{}{path}'\nkey_env = 'LLM'\nprice = {price}",
        model.url
    );
    scratch.write("outside/flow.toml", format!("{top}\n{model}\n{rest}"));
}

pub fn flow_command(scratch: &Scratch, flags: &[&str]) -> Command {
    let mut command = scratch.stockade(&["--json", "flow", "run", "../outside/flow.toml"]);
    command.args(flags).env("LLM", KEY);
    command
}

#[track_caller]
pub fn report(mut command: Command) -> Value {
    let output = command.output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(output.status.success(), report["status"] == "completed", "{output:?}");
    report
}

/// Runs a flow of one step with these settings, and returns that step's report.
#[track_caller]
fn run_step(scratch: &Scratch, model: &Model, service: &str, settings: &str) -> Value {
    write_flow(
        scratch,
        model,
        service,
        "budget_usd = 1",
        &format!("[[steps]]\nname = 's'\nprompt = 'Go.'\n{settings}"),
    );
    let mut report = report(flow_command(scratch, &[]));
    assert!(report["steps"][0].is_object(), "{report}");
    report["steps"][0].take()
}

/// Runs a flow that has no model.
#[track_caller]
fn run_scripts(scratch: &Scratch, flags: &[&str], steps: &str) -> Value {
    scratch.write("outside/flow.toml", steps);
    report(flow_command(scratch, flags))
}

/// All but the default one.
fn other_sessions(scratch: &Scratch) -> Vec<String> {
    let listed: Value = serde_json::from_slice(&scratch.run(&["--json", "sessions"]).stdout).unwrap();
    let names = listed["sessions"].as_array().unwrap().iter().map(|session| (&session["name"]).text());
    names.filter(|name| name != "default").collect()
}

#[track_caller]
fn assert_completed(step: &Value) {
    assert_eq!(step["status"], "completed", "{step}");
}

#[track_caller]
fn assert_failed(step: &Value, cause: &str) {
    assert_eq!(step["status"], "failed", "{step}");
    assert_contains(&step["error"], cause);
}

fn trace(scratch: &Scratch) -> Vec<Value> {
    scratch
        .shell("cat ../state/workspaces/*/runs/*")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
