//! What has been said, in no API's format, and how many tokens that is.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use stockade_api::Image;

use super::{Block, Content};
use crate::{Api, Usage};

/// Above what any chat template adds around one message or block.
const FRAME_TOKENS: u64 = 32;
/// Above the instructions that a provider adds when there are tools.
const TOOL_PREAMBLE_TOKENS: u64 = 700;
const TYPICAL_IMAGE_TOKENS: u64 = 2500;

#[derive(Debug, Clone)]
pub(crate) struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Map<String, Value>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ToolOutput {
    pub call_id: String,
    pub text: String,
    pub image: Option<Image>,
    pub is_error: bool,
    /// What stands in for it once it is shed.
    pub stub: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    User(String),
    Assistant(Vec<Block>),
    Outputs(Vec<ToolOutput>),
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Size {
    bytes: u64,
    images: u64,
}

impl Size {
    fn without(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(other.bytes),
            images: self.images.saturating_sub(other.images),
        }
    }

    fn typical_tokens(self) -> u64 {
        self.bytes / 4 + self.images * TYPICAL_IMAGE_TOKENS
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Conversation {
    pub system: Option<String>,
    #[serde(skip)]
    pub tools: Vec<ToolSpec>,
    pub effort: Option<String>,
    pub messages: Vec<Message>,
    /// The tokens of the last request and its reply, and the size that this request had.
    counted: (u64, Size),
    /// About how many of those tokens have been shed since.
    shed_tokens: u64,
    /// The server wants the opposite of what [`Self::sends`] expects of it.
    is_reversed: bool,
    /// The optional fields that the server has refused.
    pub(super) withdrawn_fields: BTreeSet<String>,
}

impl Conversation {
    pub fn new(system: Option<String>, tools: Vec<ToolSpec>, effort: Option<String>, prompt: String) -> Self {
        let effort = effort.map(|keyword| keyword.to_ascii_lowercase());
        Self { system, tools, effort, messages: vec![Message::User(prompt)], ..Self::default() }
    }

    /// Call it before the reply is added.
    pub fn note_usage(&mut self, usage: Usage) {
        if usage.total() > usage.output_tokens {
            (self.counted, self.shed_tokens) = ((usage.total(), self.size()), 0);
        }
    }

    /// The most tokens that it can be: what the server has counted, and one for each byte since.
    pub fn most_tokens(&self, api: Api) -> u64 {
        let per_image = if api == Api::Anthropic { 5000 } else { 50_000 };
        let Size { bytes, images } = self.uncounted();
        self.counted.0.saturating_add(bytes + images * per_image)
    }

    pub fn likely_tokens(&self) -> u64 {
        let Size { bytes, images } = self.uncounted();
        let counted = self.counted.0.saturating_sub(self.shed_tokens);
        counted.saturating_add(bytes / 3 + images * TYPICAL_IMAGE_TOKENS).max(self.size().bytes / 5)
    }

    /// Replaces the oldest tool output until about `target` tokens are left. Returns how many it replaced.
    /// The newest has not been read yet, and stays.
    pub fn shed(&mut self, target: u64) -> usize {
        let (before, mut excess, mut count) = (self.size(), self.likely_tokens().saturating_sub(target), 0);
        let older = self.messages.len().saturating_sub(1);
        for message in &mut self.messages[..older] {
            match message {
                Message::User(_) => {}
                Message::Assistant(blocks) => blocks.iter_mut().for_each(|block| block.is_stale |= count > 0),
                Message::Outputs(outputs) => {
                    for output in outputs {
                        let bytes = output.text.len().saturating_sub(output.stub.len()) as u64;
                        let saved = Size { bytes, images: u64::from(output.image.is_some()) };
                        if excess > 0 && saved.bytes + saved.images > 0 {
                            (output.text, output.image) = (output.stub.clone(), None);
                            (excess, count) = (excess.saturating_sub(saved.typical_tokens()), count + 1);
                        }
                    }
                }
            }
        }
        self.note_loss(before);
        count
    }

    /// Claude refuses thinking once anything before it has changed. Other models need their reasoning regardless.
    pub(super) fn sends(&self, block: &Block) -> bool {
        let is_bound = if self.is_reversed { !block.is_bound } else { block.is_bound };
        !(block.is_opaque() && block.is_stale && is_bound)
    }

    /// For Claude behind another API, and for another model behind Claude's. Returns whether anything changes.
    pub(super) fn reverse_stale_reasoning(&mut self) -> bool {
        if self.is_reversed || !self.blocks().any(|block| block.is_opaque() && block.is_stale) {
            return false;
        }
        let before = self.size();
        self.is_reversed = true;
        self.note_loss(before);
        true
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.messages
            .iter()
            .flat_map(|message| if let Message::Assistant(blocks) = message { &blocks[..] } else { &[] })
    }

    /// What was taken out must not make up for what the server has yet to count.
    fn note_loss(&mut self, before: Size) {
        let lost = before.without(self.size());
        self.counted.1 = self.counted.1.without(lost);
        self.shed_tokens += lost.typical_tokens();
    }

    fn uncounted(&self) -> Size {
        self.size().without(self.counted.1)
    }

    fn size(&self) -> Size {
        let json = |object: &Map<String, Value>| serde_json::to_vec(object).map_or(0, |json| json.len());
        let mut size =
            Size { bytes: if self.tools.is_empty() { 0 } else { TOOL_PREAMBLE_TOKENS }, images: 0 };
        let mut add = |bytes: usize| size.bytes += bytes as u64 + FRAME_TOKENS;
        add(self.system.as_ref().map_or(0, String::len));
        self.tools.iter().for_each(|tool| add(tool.name.len() + tool.description.len() + json(&tool.schema)));
        for message in &self.messages {
            match message {
                Message::User(text) => add(text.len()),
                Message::Assistant(blocks) => {
                    blocks.iter().filter(|block| self.sends(block)).for_each(|block| {
                        let own = match &block.content {
                            Content::Text(text) => text.len(),
                            Content::Call(call) => call.id.len() + call.name.len() + call.arguments.len(),
                            Content::Opaque => 0,
                        };
                        add(own + json(&block.rest))
                    })
                }
                Message::Outputs(outputs) => outputs.iter().for_each(|output| {
                    add(output.call_id.len() + output.text.len());
                    size.images += u64::from(output.image.is_some());
                }),
            }
        }
        size
    }
}
