//! Other MCP servers. Each runs as a job, so it is confined and ends with its step.

use std::time::Duration;

use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Map, Value};
use stockade_toolbox::{
    DEFAULT_WAIT, Delivery, ExecCommand, Job, OutputEvent, Patience, ReadOutput, Refusal, Stream, ToolResult,
    subscribe,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::runtime::Handle;

use super::tools::Tools;
use crate::McpServer;
use crate::model::{ToolOutput, ToolSpec};

const START_PATIENCE: Duration = Duration::from_secs(120);
const MAX_RESULT_BYTES: usize = 64 << 10;
const MAX_LINE_BYTES: usize = 32 << 20;
/// The longest that both APIs take.
const MAX_NAME: usize = 64;

pub(super) struct Server {
    job_id: u64,
    service: RunningService<RoleClient, ()>,
    /// Each with the name that the server knows it by.
    tools: Vec<(ToolSpec, String)>,
}

impl Server {
    pub fn start(step: &Tools<'_>, name: &str, spec: &McpServer) -> Result<Self, String> {
        let mut command = ExecCommand::argv(&spec.command);
        (command.background, command.env, command.permissions) =
            (true, spec.env.clone(), spec.permissions.clone());
        command.justification = Some(format!("The flow starts it as the MCP server {name}."));
        let launch = || {
            step.toolbox.exec_command(command.clone(), Some(&step.control)).unwrap_or_else(ToolResult::from)
        };
        let launched = step.once_approved(launch);
        let job_id = launched.job_id.ok_or(launched.text)?;
        let job = || step.toolbox.job(job_id).map_err(|refusal| refusal.message);
        let pipes = bridge(job()?, job()?, step.run.runtime.clone());
        let greet = async {
            let service = ().serve(pipes).await.map_err(|error| error.to_string())?;
            let listed = service.list_all_tools().await.map_err(|error| error.to_string())?;
            Ok((service, listed))
        };
        let greeted = step.halt.allow(async { tokio::time::timeout(START_PATIENCE, greet).await })?;
        let (service, listed) =
            greeted.unwrap_or(Err("it did not answer within 2 minutes".to_owned())).map_err(|cause| {
                let mut read = ReadOutput::new(job_id);
                read.stream = Stream::Stderr;
                format!(
                    "{cause}. {:.1000}",
                    step.toolbox.read_output(read, None).unwrap_or_else(ToolResult::from).text
                )
            })?;

        let mut tools: Vec<(ToolSpec, String)> = Vec::new();
        for tool in listed {
            let plain =
                tool.name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
            let mut offered = format!("{name}__{plain}");
            if offered.len() > MAX_NAME || tools.iter().any(|(other, _)| other.name == offered) {
                offered = format!("{offered:.56}_{}", tools.len());
            }
            let (description, schema) =
                (tool.description.unwrap_or_default().into(), (*tool.input_schema).clone());
            tools.push((ToolSpec { name: offered, description, schema }, tool.name.into()));
        }
        Ok(Self { job_id, service, tools })
    }

    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|(tool, _)| tool)
    }

    pub fn call(
        &self,
        step: &Tools<'_>,
        name: &str,
        arguments: Map<String, Value>,
    ) -> Result<ToolOutput, Refusal> {
        let (job, input) =
            (step.toolbox.job(self.job_id)?, format!("{name} {}", Value::from(arguments.clone())));
        let patience = Patience { time: DEFAULT_WAIT, control: Some(&step.control) };
        if let Some(pending) = step.once_approved(|| step.toolbox.authorize_input(&job, &input, patience))? {
            return Ok(ToolOutput {
                stub: pending.text.clone(),
                text: pending.text,
                ..ToolOutput::default()
            });
        }
        let own_name = self
            .tools
            .iter()
            .find(|(tool, _)| tool.name == name)
            .map(|(_, own)| own.clone())
            .unwrap_or_default();
        let called = step
            .halt
            .allow(self.service.call_tool(CallToolRequestParams::new(own_name).with_arguments(arguments)));
        let (mut text, is_error) = match called.and_then(|called| called.map_err(|error| error.to_string())) {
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

/// Joins a job's input and stored output to a stream. Both threads end with the job or the stream.
fn bridge(mut input: Job, output: Job, runtime: Handle) -> (DuplexStream, DuplexStream) {
    let ((from_server, mut printed), (to_server, mut sent)) =
        (tokio::io::duplex(64 << 10), tokio::io::duplex(64 << 10));
    let reader = runtime.clone();
    std::thread::spawn(move || {
        let mut line_length = 0;
        for event in subscribe(output, true, None) {
            let bytes = match event {
                Ok(OutputEvent::Output { stream: Stream::Stdout, bytes, .. }) => bytes,
                Ok(OutputEvent::Gap { stream: Stream::Stdout, .. }) | Err(_) => break,
                Ok(_) => continue,
            };
            line_length = if bytes.contains(&b'\n') { 0 } else { line_length + bytes.len() };
            if line_length > MAX_LINE_BYTES || reader.block_on(printed.write_all(&bytes)).is_err() {
                break;
            }
        }
    });
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = runtime.block_on(sent.read(&mut buffer))
            && input.send_input(&buffer[..length], false) == Delivery::Accepted
        {}
    });
    (from_server, to_server)
}
