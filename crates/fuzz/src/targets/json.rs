//! Finding the JSON in a model's answer.

use serde_json::{Value, json};
use stockade_flow::parsers::last_json;

use crate::input::text;

pub fn check(input: &[u8]) {
    let value = match last_json(&text(input)) {
        Ok(value) => value,
        Err(problem) => return assert!(problem.len() <= 200, "{problem}"),
    };
    // A trace holds it a few levels down, and must be read back to resume.
    let line = json!({"event": {"report": {"items": [{"data": value}]}}}).to_string();
    serde_json::from_str::<Value>(&line).unwrap();

    for answer in [format!("```json\n0\n```\n```json\n{value:#}\n```\nDone."), format!("So:\n{value}\n")] {
        // Parsing can move a float by its last digit, so both sides are parsed once more.
        let expected = serde_json::from_str::<Value>(&value.to_string()).ok();
        assert_eq!(last_json(&answer).ok(), expected, "{answer}");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let deep = format!("{}1{}", "[".repeat(98), "]".repeat(98));
    let answers = [
        "```json\n[1]\n```\nBetter:\r\n~~~JSON\r\n{\"a\": [2.5, null]}\r\n~~~",
        "Here: ```json {\"a\": \"b\"}```",
        "Draft [1]. Final: {\"a\": [\"}\\\"\", true]}\n",
        &deep,
    ];
    answers.map(Vec::from).into()
}
