//! Other MCP servers, whose tools a step offers beside Stockade's own.

mod greeting;
mod local;
pub(crate) mod schema;

use std::time::Duration;

use rmcp::model::CallToolRequestParams;
use serde_json::{Map, Value};
use stockade_api::{Refusal, ToolResult};
use stockade_toolbox::{ApprovalWait, DEFAULT_WAIT, authorize_input};
use tokio::runtime::Handle;

use super::scope::StepScope;
use crate::McpServer;
use crate::model::{ToolOutput, ToolSpec};
use greeting::{Connection, Service};
use schema::Renamed;

const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
const MAX_RESULT_BYTES: usize = 64 << 10;

pub(super) struct Server {
    /// A remote one has none.
    job_id: Option<u64>,
    service: Service,
    tools: Vec<Tool>,
}

struct Tool {
    offered: ToolSpec,
    /// As the server knows it.
    name: String,
    renamed: Renamed,
}

impl Server {
    /// Its tools get names that none of the `others` has.
    pub fn start(
        step: &StepScope<'_>,
        name: &str,
        spec: &McpServer,
        others: &[Self],
    ) -> Result<Self, String> {
        let Connection { job_id, service, listed } = greeting::connect(step, name, spec)?;
        let mut server = Self { job_id, service, tools: Vec::new() };
        for tool in listed {
            let is_taken = |offered: &str| {
                others.iter().chain([&server]).flat_map(Self::tools).any(|other| other.name == offered)
            };
            let offered = offered_name(name, &tool.name, server.tools.len(), is_taken);
            let schema::Adapted { mut schema, advice, renamed } = schema::adapt(&tool.input_schema);
            schema.values_mut().for_each(|value| step.run.secrets().mask_within(value));
            let description = tool.description.map(String::from).into_iter().chain(advice);
            let description = step.run.secrets().mask(&description.collect::<Vec<_>>().join("\n\n"));
            let offered = ToolSpec { name: offered, description, schema };
            server.tools.push(Tool { offered, name: tool.name.into(), renamed });
        }
        Ok(server)
    }

    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|tool| &tool.offered)
    }

    /// Lets a remote server free its session. A local one ends with the step's jobs.
    pub fn close(mut self, runtime: &Handle) {
        if self.job_id.is_none() {
            // The step's work is done, whatever comes of this.
            let _ = runtime.block_on(self.service.close_with_timeout(CLOSE_PATIENCE));
        }
    }

    pub fn call(
        &self,
        step: &StepScope<'_>,
        name: &str,
        arguments: Map<String, Value>,
    ) -> Result<ToolOutput, Refusal> {
        let tool = self.tools.iter().find(|tool| tool.offered.name == name);
        let (own_name, arguments) = match tool {
            Some(tool) => (tool.name.clone(), tool.renamed.restore(arguments)),
            None => (name.into(), arguments),
        };
        if let Some(job_id) = self.job_id {
            let (job, input) =
                (step.toolbox.job(job_id)?, format!("{name} {}", Value::from(arguments.clone())));
            let approval_wait = ApprovalWait { time: DEFAULT_WAIT, control: Some(&step.control) };
            if let Some(pending) =
                step.once_approved(|| authorize_input(&step.toolbox, &job, &input, approval_wait))?
            {
                let text = ToolResult::from(pending).text;
                return Ok(ToolOutput { stub: text.clone(), text, ..ToolOutput::default() });
            }
        }
        let called = step
            .halt
            .allow(self.service.call_tool(CallToolRequestParams::new(own_name).with_arguments(arguments)));
        let (text, is_error) = match called.and_then(|called| called.map_err(greeting::describe)) {
            Err(cause) => (format!("The call failed, and may have had its effect: {cause}."), true),
            Ok(result) => {
                let parts = result
                    .content
                    .iter()
                    .map(|part| part.as_text().map_or("[content that is not text]", |part| &part.text));
                let text = parts.collect::<Vec<_>>().join("\n");
                let structured =
                    || result.structured_content.as_ref().map_or("(no content)".into(), Value::to_string);
                (if text.is_empty() { structured() } else { text }, result.is_error == Some(true))
            }
        };
        // Before it is cut short, which could leave part of a secret.
        let mut text = step.run.secrets().mask(&text);
        if text.len() > MAX_RESULT_BYTES {
            text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES));
            text += "\n[Cut at 64 KiB. Ask for less.]";
        }
        Ok(ToolOutput {
            text,
            is_error,
            stub: "[This result was dropped to save context.]".into(),
            ..ToolOutput::default()
        })
    }
}

/// `position` is the tool's in its server's list.
fn offered_name(server: &str, tool: &str, position: usize, is_taken: impl Fn(&str) -> bool) -> String {
    let plain = tool.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    // Gemini takes no other start.
    let start =
        if server.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') { "" } else { "_" };
    schema::unique(format!("{start}{server}__{plain}"), position, is_taken)
}
