//! A flow as its author wrote it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stockade_api::{Mode, keyword};

use super::variables::{self, Piece};
use crate::Price;

/// In `tools`, it stands for all four that handle sub-agents.
pub(crate) const AGENTS: &str = "agents";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Steps, and the model and the money that they share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Flow {
    /// The most that a run may cost, over all its resumptions.
    #[serde(default)]
    pub budget_usd: f64,
    /// The most steps and items that run at once: 4 by default.
    pub parallel: Option<usize>,
    /// The model of every step and judge. A flow of scripts alone needs none, and then its name is empty.
    #[serde(default = "Model::none")]
    pub model: Model,
    /// The image that steps run in, unless they name their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Each starts once those that it needs have completed.
    pub steps: Vec<Step>,
    /// The servers that steps can be granted, by name.
    #[serde(default)]
    pub mcp: BTreeMap<String, McpServer>,
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
}

impl Flow {
    /// With the defaults for all else.
    pub fn new(model: Model, steps: Vec<Step>, budget_usd: f64) -> Self {
        Self { budget_usd, parallel: None, model, image: None, steps, mcp: BTreeMap::new(), file: None }
    }

    #[doc(hidden)]
    pub fn image_of<'a>(&'a self, step: &'a Step) -> Option<&'a str> {
        step.image.as_deref().or(self.image.as_deref())
    }

    pub(crate) fn uses_model(&self) -> bool {
        self.steps.iter().any(Step::uses_model)
    }
}

/// A wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// The Messages API.
    Anthropic,
    /// Chat completions.
    OpenAi,
    /// The Responses API, with nothing stored at the server.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
}

/// A model, and how to reach it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Model {
    /// The server's wire format.
    #[serde(deserialize_with = "keyword::required")]
    pub api: Api,
    /// As the server knows it.
    pub name: String,
    /// Without `/v1`. By default the provider's.
    pub base_url: Option<String>,
    /// The request's whole URL, in place of `base_url`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The variable that holds the key. By default the provider's usual one.
    pub key_env: Option<String>,
    /// By default $15 and $75.
    pub price: Option<Price>,
    /// The longest reply: 8,192 by default.
    pub max_output_tokens: Option<u64>,
    /// The model's window: 128,000 by default.
    pub context_tokens: Option<u64>,
    /// For chat completions, whether the cap on output is sent as `max_completion_tokens` and not as
    /// `max_tokens`. By default only OpenAI's own server gets that.
    pub max_completion_tokens: Option<bool>,
}

impl Model {
    /// At its provider's address.
    pub fn new(api: Api, name: impl Into<String>) -> Self {
        let (base_url, endpoint, key_env, price, max_output_tokens, context_tokens, max_completion_tokens) =
            Default::default();
        Self {
            api,
            name: name.into(),
            base_url,
            endpoint,
            key_env,
            price,
            max_output_tokens,
            context_tokens,
            max_completion_tokens,
        }
    }

    fn none() -> Self {
        Self::new(Api::Anthropic, "")
    }
}

/// What a step gives besides its text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Output {
    /// Nothing.
    #[default]
    Text,
    /// A JSON value, or it fails.
    Json,
}

/// One task, for the model or for a script.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Step {
    /// Unique in its flow.
    pub name: String,
    /// What to do.
    #[serde(default)]
    pub prompt: String,
    /// A script, in place of `prompt`. Its standard output is the conclusion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// It works in a fork, which is merged when its checks pass.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fork: bool,
    /// This many forks try at once, on one share of the budget. Only the first to pass is merged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<usize>,
    /// The image that it runs in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The system prompt.
    pub system: Option<String>,
    /// The tools that the model gets. `agents` stands for the four that handle sub-agents.
    #[serde(default)]
    pub tools: Vec<String>,
    /// The flow's MCP servers whose tools it also gets.
    #[serde(default)]
    pub mcp: Vec<String>,
    /// The steps that must complete first. It is shown what they gave.
    #[serde(default)]
    pub needs: Vec<String>,
    /// Runs it once for each element of that step's JSON array.
    pub each: Option<String>,
    /// What it must give.
    #[serde(default, deserialize_with = "keyword::required")]
    pub output: Output,
    /// A JSON Schema for that. In a flow file it can also be the path of one.
    pub schema: Option<Value>,
    /// Checks such as `run: cargo test`.
    #[serde(default)]
    pub verify: Vec<String>,
    /// How often a failed check or a conflict goes back to the model, or the script runs again.
    #[serde(default)]
    pub retries: u32,
    /// The most replies, retries included: 50 by default.
    pub max_turns: Option<u32>,
    /// For all of it, checks included: 30 minutes by default.
    #[serde(default, with = "duration")]
    pub timeout: Option<Duration>,
    /// Passed to the API in lower case.
    pub effort: Option<String>,
    /// It can only narrow the host's.
    #[serde(default, deserialize_with = "keyword::optional")]
    pub mode: Option<Mode>,
}

impl Step {
    /// With no tools and no checks.
    pub fn new(name: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self { name: name.into(), prompt: prompt.into(), ..Self::default() }
    }

    #[doc(hidden)]
    pub fn time_limit(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(crate) fn uses_model(&self) -> bool {
        self.run.is_none() || self.verify.iter().any(|check| super::Verify::is_judge(check))
    }

    pub(crate) fn is_forked(&self) -> bool {
        self.fork || self.attempts.is_some()
    }

    pub(crate) fn delegates(&self) -> bool {
        self.tools.iter().any(|tool| tool == AGENTS)
    }

    pub(crate) fn gives_json(&self) -> bool {
        self.output == Output::Json || self.schema.is_some()
    }

    pub(crate) fn waits_for(&self) -> impl Iterator<Item = &String> {
        self.needs.iter().chain(&self.each)
    }
}

/// An MCP server, with either a `command` or a `url`.
///
/// A command speaks on its standard streams, and runs as a job of the step, confined like any other.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct McpServer {
    /// The program and its arguments.
    #[serde(default)]
    pub command: Vec<String>,
    /// `NAME=value` pairs.
    #[serde(default)]
    pub env: Vec<String>,
    /// More access for it alone, which takes a rule or an approval.
    #[serde(default)]
    pub permissions: Vec<String>,
    /// Where it speaks streamable HTTP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Sent to `url`. In both, `${NAME}` stands for that variable, which is then kept as secret as the API key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

impl McpServer {
    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        let pieces = self.url.iter().chain(self.headers.values()).filter_map(|text| variables::split(text));
        pieces.flatten().filter_map(|piece| if let Piece::Variable(name) = piece { Some(name) } else { None })
    }
}

mod duration {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        time.map(|time| humantime::format_duration(time).to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        let unfit = || Error::custom(r#"expected a duration with its unit, such as "30s" or "10m""#);
        let text = Option::<String>::deserialize(deserializer).map_err(|_| unfit())?;
        text.map(|text| humantime::parse_duration(text.trim()).map_err(|_| unfit())).transpose()
    }
}
