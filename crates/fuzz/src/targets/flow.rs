//! A flow's file. Each fault has a line of that file, and the steps of one that passes have names of their own.

use std::collections::HashSet;

use serde_json::Value;
use stockade_flow::{Placement, read_flow};
use stockade_policy::Mode;

use crate::input::text;

pub fn check(input: &[u8]) {
    let source = text(input);
    // A schema that is a string names a file, which could be any on this machine.
    let steps = toml::from_str::<Value>(&source).unwrap_or_default()["steps"].take();
    if steps.as_array().into_iter().flatten().any(|step| step["schema"].is_string() || step.is_array()) {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &source).unwrap();
    match read_flow(file.path(), Mode::Workspace, Placement::Here) {
        Ok(flow) => {
            let names = HashSet::<_>::from_iter(flow.steps.iter().map(|step| &step.name));
            assert!(!names.is_empty() && names.len() == flow.steps.len());
        }
        Err(faults) => {
            let lines = 1..=source.matches('\n').count() + 1;
            assert!(
                !faults.is_empty()
                    && faults.iter().flat_map(|fault| fault.line).all(|line| lines.contains(&line))
            );
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        r#"budget_usd = 1.5
[model]
api = "anthropic"
name = "m"
price = { input = 3, output = 15 }
[[steps]]
name = "a"
prompt = "List."
output = "json"
schema = { type = "array", items = { type = "string" } }
[[steps]]
name = "b"
each = "a"
prompt = "Do {{item}}."
verify = ["run: test -e {{item}}", "matches: ok"]
"#
        .into(),
        "[[steps]]\nname = 'a'\nrun = 'true'\n[[steps]]\nname = 'b'\nafter = ['a']\nrun = 'true'\n".into(),
    ]
}
