//! A tool's arguments, and the bodies of the sandbox API. A list never passes for an object, and a refusal stays short.

use serde::de::DeserializeOwned;
use serde_json::Value;
use stockade_api::{ErrorCode, Selection, TOOLS, ToolCall, v1};

use crate::input::{numbers, seed, text};

pub fn check(input: &[u8]) {
    let ([tool], json) = numbers(input);
    if let Ok(Selection::Range(first, last)) = text(json).parse() {
        assert!(first <= last);
    }
    let Ok(value) = serde_json::from_slice::<Value>(json) else { return };
    match ToolCall::parse(TOOLS[tool % TOOLS.len()].name, value.clone()) {
        Ok(_) => assert!(value.is_object() || value.is_null()),
        Err(refusal) => {
            assert!(
                refusal.code == ErrorCode::InvalidArgument && refusal.message.chars().count() <= 1500,
                "{refusal}"
            )
        }
    }
    if value.is_object() {
        assert!(!(reads::<v1::StartJob>(&value) && value["terminal"].is_array()));
        assert!(
            !((reads::<v1::NewSession>(&value) || reads::<v1::NewFork>(&value)) && value["terms"].is_array())
        );
        let others = [
            reads::<v1::Merge>,
            reads::<v1::Decision>,
            reads::<v1::WaitForJob>,
            reads::<v1::Move>,
            reads::<v1::Undo>,
        ];
        assert!(
            others.iter().all(|reads| !reads(&value) || value.get("cmd").is_none()),
            "an unknown field passes"
        );
    }
}

fn reads<T: DeserializeOwned>(value: &Value) -> bool {
    T::deserialize(value).is_ok()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let all = [
        r#"{"cmd": "ls", "env": ["A=b"], "timeout_ms": 1e3, "tty": "true", "wait_mode": "output"}"#,
        r#"{"argv": ["ls"], "env": {"A": "b"}, "terminal": {"rows": 1, "columns": 2}}"#,
        r#"{"name": "n", "terms": {"mode": "read-only", "deny": ["net:a.example"], "ttl_ms": 5}}"#,
        r#"{"job_id": "7", "cursor": -1, "path": "a", "old": "b", "new": null}"#,
        "3..7",
    ];
    all.iter().flat_map(|json| [0, 2, 7].map(|tool| seed(&[tool], &[json.as_bytes()]))).collect()
}
