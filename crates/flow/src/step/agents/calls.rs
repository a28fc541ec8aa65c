//! The `agents` tools, as a model learns of them and calls them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use stockade_api::{Mode, Refusal, flat_schema, read_arguments};

use crate::model::ToolSpec;

#[derive(Deserialize, JsonSchema)]
pub(super) struct StartAgent {
    /// Its whole task. It sees nothing of this conversation.
    pub prompt: String,
    /// What to call it: letters, digits, - and _. By default a number.
    pub name: Option<String>,
    /// Some of your own tools, with "agents" for these four and an MCP server by its name. By default all but "agents".
    pub tools: Option<Vec<String>>,
    /// Dollars out of your own budget, at most half of what you have left. By default a quarter.
    pub budget_usd: Option<f64>,
    /// Have it work in a private copy of your files, which recall_agent can merge.
    #[serde(default)]
    pub fork: bool,
    /// Narrower than your own.
    pub mode: Option<Mode>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct MessageAgent {
    /// Its name.
    pub agent: String,
    /// It reads this once it has answered what came before. Leave it out to only wait.
    pub message: Option<String>,
    /// False returns at once. By default the call waits for the answer.
    pub wait: Option<bool>,
    /// The longest wait. By default there is no limit but your step's.
    pub timeout_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListAgents {}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RecallAgent {
    /// Its name.
    pub agent: String,
    /// Bring its fork's changes into your files. Otherwise they are kept for the user.
    #[serde(default)]
    pub merge: bool,
}

pub(super) enum AgentCall {
    Start(StartAgent),
    Message(MessageAgent),
    List,
    Recall(RecallAgent),
}

impl AgentCall {
    pub fn parse(tool: &str, arguments: Value) -> Result<Self, Refusal> {
        match tool {
            "start_agent" => read_arguments(tool, arguments).map(Self::Start),
            "message_agent" => read_arguments(tool, arguments).map(Self::Message),
            "list_agents" => read_arguments(tool, arguments).map(|ListAgents {}| Self::List),
            "recall_agent" => read_arguments(tool, arguments).map(Self::Recall),
            _ => Err(Refusal::invalid(format!("There is no tool `{tool:.80}`."))),
        }
    }
}

pub(in crate::step) fn specs() -> Vec<ToolSpec> {
    let spec = |name: &str, description: &str, schema| ToolSpec {
        name: name.into(),
        description: description.into(),
        schema,
    };
    vec![
        spec(
            "start_agent",
            "Start a sub-agent on a task, and return at once. Several work side by side. \
             Get its answer with message_agent. All are recalled when you give your own answer.",
            flat_schema::<StartAgent>(),
        ),
        spec(
            "message_agent",
            "Wait for a sub-agent's answer, or send it a message and wait for the answer to that.",
            flat_schema::<MessageAgent>(),
        ),
        spec(
            "list_agents",
            "List your sub-agents, and the money that you have left.",
            flat_schema::<ListAgents>(),
        ),
        spec(
            "recall_agent",
            "End a sub-agent and its jobs, and get back what it has not spent.",
            flat_schema::<RecallAgent>(),
        ),
    ]
}
