//! A reply, in no API's format.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Usage;

/// What has arrived so far. It outlives a request that is interrupted.
#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub blocks: Vec<Block>,
    pub stop: Option<Stop>,
    pub usage: Option<Usage>,
    /// Whether `usage` covers all the output.
    pub is_counted: bool,
    /// The most output that was asked for.
    pub(super) cap: u64,
    /// The server has begun on something that is not yet among the blocks.
    pub(super) has_begun: bool,
    /// The stream has ended as it should.
    pub(super) is_whole: bool,
    /// For each of the stream's own indices, the block that it adds to.
    pub(super) slots: HashMap<u64, usize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Stop {
    Finished,
    ToCallTools,
    CutOff,
    /// The reply ran into the end of the model's window.
    ContextFull,
    Refused,
    Other(String),
}

/// Providers put reasoning in blocks of its own, beside the text, or on a call, and each wants it back. So a
/// block keeps whatever came with it, known to Stockade or not.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Block {
    pub content: Content,
    /// The fields that `content` does not hold. They go back as they came.
    pub(super) rest: Map<String, Value>,
    /// It is Claude's thinking, whose signature covers all that came before it.
    pub(super) is_bound: bool,
    /// Something before it has been shed.
    pub(super) is_stale: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Content {
    Text(String),
    Call(Call),
    /// Nothing that Stockade reads, such as reasoning.
    Opaque,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be JSON.
    pub arguments: String,
}

impl Block {
    pub(super) fn new(content: Content, rest: Map<String, Value>) -> Self {
        Self { content, rest, is_bound: false, is_stale: false }
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    pub fn is_call(&self) -> bool {
        matches!(self.content, Content::Call(_))
    }

    pub(super) fn is_opaque(&self) -> bool {
        matches!(self.content, Content::Opaque)
    }
}

impl Call {
    pub fn parsed(&self) -> serde_json::Result<Map<String, Value>> {
        if self.arguments.trim().is_empty() { Ok(Map::new()) } else { serde_json::from_str(&self.arguments) }
    }

    /// Servers parse the history's arguments, so broken ones cannot go back.
    pub(super) fn sendable_arguments(&self) -> &str {
        if serde_json::from_str::<Map<String, Value>>(&self.arguments).is_ok() {
            &self.arguments
        } else {
            "{}"
        }
    }
}
