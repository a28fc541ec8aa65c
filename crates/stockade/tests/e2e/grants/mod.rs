//! A permission that a person has saved is not asked for again.

mod answers;
mod denied;
mod rounds;
mod saving;

use serde_json::{Value, json};

use crate::support::*;

const TOUCH: &str = "touch ../outside/file";

/// The JSON that a verb prints.
fn verb(scratch: &Scratch, arguments: &[&str]) -> Value {
    let output = scratch.run(&[&["--json"], arguments].concat());
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[track_caller]
fn allow(scratch: &Scratch, arguments: &[&str]) -> Value {
    let result = verb(scratch, &[&["allow"], arguments].concat());
    assert_fields(&result, json!({"error": null}));
    result
}

fn names(grants: &Value) -> Vec<String> {
    grants.as_array().unwrap().iter().map(|grant| (&grant["permission"]).text()).collect()
}

fn saved(scratch: &Scratch) -> Vec<String> {
    names(&allow(scratch, &[])["grants"])
}

fn can_write_in(scratch: &Scratch, session: &str) -> bool {
    scratch.run(&["--session", session, "run", "-c", TOUCH]).status.success()
}
