//! The schema of another server's tool becomes one that every model API takes.

use serde_json::Value;
use stockade_flow::parsers::adapt_schema;

pub fn check(input: &[u8]) {
    let Ok(original) = serde_json::from_slice(input) else { return };
    let schema = Value::from(adapt_schema(&original));
    assert_eq!(schema["type"], "object");
    assert!(
        ["allOf", "anyOf", "oneOf", "not", "enum", "$ref"]
            .iter()
            .all(|keyword| schema.get(keyword).is_none())
    );
    let names = Vec::from_iter(schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name));
    let is_plain =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    assert!(names.iter().all(|name| (1..=64).contains(&name.len()) && is_plain(name)), "{names:?}");
    assert!(
        schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .all(|name| names.iter().any(|known| name == *known))
    );
}

pub fn seeds() -> Vec<Vec<u8>> {
    let all = [
        r##"{"properties":{"a b":{"type":"array"},"c":{"$ref":"#/anyOf/0"}},"anyOf":[{"required":["a b"]},{"$ref":"#"}]}"##,
        r##"{"$ref":"#/$defs/x","$defs":{"x":{"oneOf":[{"properties":{"k":{"const":1}}},{"properties":{"k":true}}]}}}"##,
        r#"{"allOf":[{"properties":{"":{"exclusiveMinimum":true,"required":["q"]}}}],"required":["é"]}"#,
    ];
    all.map(Vec::from).into()
}
