//! Finds the JSON that a model's text ends with.

use serde_json::Value;

const FENCE: &str = "```";
/// `serde_json` reads 128 levels, and a trace or a request holds the value a few levels down.
const MAX_DEPTH: usize = 100;

/// The last JSON fence, else the trailing value. A broken last fence is an error, whatever came before it.
pub fn last_json(text: &str) -> Result<Value, String> {
    let value = match last_fence(text) {
        Some(content) => serde_json::from_str(&content)
            .map_err(|error| format!("the last JSON fence is not valid JSON: {error}")),
        None => trailing(text.trim_end())
            .ok_or_else(|| "the answer has no JSON fence, and does not end with a JSON value".into()),
    }?;
    if is_too_deep(&value) {
        return Err(format!("the JSON is nested over {MAX_DEPTH} levels deep"));
    }
    Ok(value)
}

pub(super) fn is_too_deep(value: &Value) -> bool {
    depth(value) > MAX_DEPTH
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn last_fence(text: &str) -> Option<String> {
    let (mut last, mut open) = (None, None::<(String, String)>);
    let keep_if_json = |(label, content): (String, String)| {
        (label.starts_with("json") || label.is_empty() && content.trim_start().starts_with(['{', '[']))
            .then_some(content)
    };
    for line in text.lines().map(str::trim) {
        let respelled = line.starts_with("~~~").then(|| format!("{FENCE}{}", line.trim_start_matches('~')));
        let line = respelled.as_deref().unwrap_or(line);
        let body = match (&open, line.split_once(FENCE)) {
            (Some(_), _) => line,
            (None, Some((before, after))) => {
                let after = after.trim_start_matches('`').trim_start();
                let (label, rest) = after
                    .split_at(after.find(|letter: char| !letter.is_alphanumeric()).unwrap_or(after.len()));
                // After other words it is a fence only if it ends the line, is closed on it, or opens a value.
                let opens_value = !before.contains('"') && rest.trim_start().starts_with(['{', '[']);
                if !before.is_empty() && !rest.is_empty() && !rest.ends_with(FENCE) && !opens_value {
                    continue;
                }
                open = Some((label.to_lowercase(), String::new()));
                rest
            }
            (None, None) => continue,
        };
        if let Some((_, content)) = &mut open {
            *content += if body.starts_with(FENCE) { "" } else { body.trim_end_matches('`') };
            content.push('\n');
        }
        if body.ends_with(FENCE) || body.starts_with(FENCE) {
            last = open.take().and_then(keep_if_json).or(last);
        }
    }
    open.and_then(keep_if_json).or(last)
}

fn trailing(text: &str) -> Option<Value> {
    let start = if text.ends_with(['}', ']']) {
        opening_bracket(text)?
    } else {
        text.rfind('\n').map_or(0, |end| end + 1)
    };
    // What only ends a larger, broken value is no answer.
    let before = text[..start].trim_end();
    let is_open = before.matches(['[', '{']).count() > before.matches([']', '}']).count();
    let is_inner = is_open && (before.ends_with(['[', '{', ',']) || before.ends_with("\":"));
    serde_json::from_str(&text[start..]).ok().filter(|_| !is_inner)
}

/// The one that the last byte closes.
fn opening_bracket(text: &str) -> Option<usize> {
    let (bytes, mut depth, mut is_quoted) = (text.as_bytes(), 0usize, false);
    for (index, byte) in bytes.iter().enumerate().rev() {
        match byte {
            b'"' => {
                is_quoted ^= bytes[..index].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0
            }
            b'}' | b']' if !is_quoted => depth += 1,
            b'{' | b'[' if !is_quoted && depth <= 1 => return Some(index),
            b'{' | b'[' if !is_quoted => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_fence_wins_and_a_broken_one_fails() {
        for (text, expected) in [
            ("```json\n[1]\n```\nBetter:\r\n```JSON\r\n[2]\r\n```\r\nSee [3]", Some(json!([2]))),
            ("```json\n[1]\n```\n```sh\n[ -f x ]\n```", Some(json!([1]))),
            ("```\n{\"a\": \"```\"}\n```", Some(json!({"a": "```"}))),
            ("Here: ```json {\"a\": 1}```", Some(json!({"a": 1}))),
            ("Draft [1]. Final: {\"a\": [\"}\\\"\"]}\n", Some(json!({"a": ["}\""]}))),
            ("The count is\n42", Some(json!(42))),
            ("```json\n[1]\n```\n```json\n[2,\n```", None),
            ("```json\n[1]\n```\n```json\n{\"a\": [2]", None),
            ("{\"a\": [1, 2]", None),
            ("```json\n[1]\n```\nFinal: ```json {\"a\": [2,", None),
            ("```json\n[1]\n```\nFinal: ```json [2,\n3]\n```", Some(json!([2, 3]))),
            ("```json\n[1]\n```\n```jsonc\n[2,\n```", None),
            ("```json\n[1]\n```\n~~~json\n[2]\n~~~", Some(json!([2]))),
            ("The \"files\":\n[1]", Some(json!([1]))),
            ("[1] and then words", None),
            ("", None),
        ] {
            assert_eq!(last_json(text).ok(), expected, "{text}");
        }
    }

    #[test]
    fn a_value_too_deep_to_read_back_from_a_trace_is_refused() {
        let nested = |pairs: usize| format!("{}1{}", "[{\"a\":".repeat(pairs), "}]".repeat(pairs));
        assert_eq!(last_json(&nested(50)).map(|value| depth(&value)), Ok(100));
        for text in [format!("[{}]", nested(50)), format!("```json\n{}\n```", nested(63))] {
            assert_eq!(last_json(&text), Err("the JSON is nested over 100 levels deep".into()));
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<i32>().prop_map(Value::from),
            r#"([\]\[{}"\\\n é]|```|json){0,6}"#.prop_map(Value::from)
        ];
        let nested = leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                inner.prop_map(|inner| json!({"k": inner}))
            ]
        });
        nested.prop_map(|value| json!([value]))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_value_is_found_again(value in values()) {
            for text in [format!("So [x]:\n{value:#}"), format!("It is {value}"), format!("```json\n0\n```\n```json\n{value:#}\n```\nok")] {
                prop_assert_eq!(last_json(&text), Ok(value.clone()), "{}", text);
            }
        }

        #[test]
        fn any_text_gets_an_answer_that_is_in_it(text in r#"([\]\[{}":,\\\n1é `]|```|json){0,24}"#) {
            if let Ok(value) = last_json(&text) {
                prop_assert!(text.contains(value.to_string().chars().next().unwrap()));
            }
        }
    }
}
