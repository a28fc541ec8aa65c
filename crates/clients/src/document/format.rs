//! What a document needs of its syntax.

use serde_json::Value;

/// A value's source text is its spelling in the file, so that it can be put back as it was. JSON's
/// strings, numbers and lists are TOML too.
pub enum Edit<'a> {
    /// Gives the key this source text.
    Set(&'a str),
    AddTable,
    Remove,
    /// Adds this source text to the end of the key's list.
    Push(&'a str),
    RemoveItem(usize),
}

/// A byte offset, and what is wrong there.
pub(super) type SyntaxError = (usize, String);

pub(super) trait Format {
    fn parse(&self, text: &str) -> Result<Value, SyntaxError>;
    fn source(&self, text: &str, key: &[String]) -> Option<String>;
    /// `None` if the key leads through something that is not a table.
    fn edit(&self, text: &str, key: &[String], edit: Edit<'_>) -> Option<String>;
}
