//! What reads outside input, for the fuzzer.

use serde_json::Value;

pub use crate::document::Edit;
use crate::document::{Document, Json};

/// The settings in the text of a file with this name.
pub fn read_settings(file: &str, text: &str) -> Option<Value> {
    Document::parse(file.as_ref(), text, Json::LENIENT).ok()?.get(&[""; 0]).cloned()
}

/// `None` if the edit is refused.
pub fn edit_settings(file: &str, text: &str, key: &[String], edit: Edit<'_>) -> Option<String> {
    let mut document = Document::parse(file.as_ref(), text, Json::LENIENT).ok()?;
    document.edit(key, edit).ok().map(|()| document.text())
}
