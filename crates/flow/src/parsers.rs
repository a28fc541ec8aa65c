//! What reads outside input, for the fuzzer.

use serde_json::{Map, Value};

use crate::model::{Reply, absorb};
use crate::spec::{Script, Verify};
pub use crate::step::extract::last_json;
use crate::step::servers::schema::adapt;
use crate::{Api, Price, Usage};

/// What a model has said in these events, and what it is charged for. The error is the failure's cause.
pub fn read_stream(api: Api, events: &[Value]) -> Result<(String, Usage, f64), String> {
    let mut reply = Reply::default();
    events.iter().try_for_each(|event| absorb(api, &mut reply, event)).map_err(|failure| failure.cause)?;
    let usage = reply.usage.unwrap_or_default();
    let said = reply.blocks.iter().filter_map(|block| block.text()).collect();
    Ok((said, usage, Price::new(3.0, 15.0).of(usage).dollars()))
}

/// Another server's schema, as models get it.
pub fn adapt_schema(schema: &Map<String, Value>) -> Map<String, Value> {
    adapt(schema).schema
}

/// A step's script for this item, and its variables.
pub fn bind_script(template: &str, item: &Value) -> Result<(String, Vec<String>), String> {
    Script::parse(template, Some(item)).map(|script| (script.text, script.env))
}

/// Whether a check that looks only at an answer passes this one. `None` for any other text.
pub fn passes_check(check: &str, item: &Value, answer: &str) -> Option<bool> {
    match Verify::parse(check, Some(item)).ok()? {
        Verify::Contains(part) => Some(answer.contains(&part)),
        Verify::Matches(pattern) => Some(pattern.is_match(answer)),
        _ => None,
    }
}
