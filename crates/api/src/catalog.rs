//! The tools as a model learns of them, and reading its call of one.

use std::sync::LazyLock;

use serde_json::{Map, Value};

use crate::parameter::{Parameter, check_arguments, parameters_of, schema_of};
use crate::refusal::{ErrorCode, Refusal};
use crate::tools::{
    ApplyPatch, EditFile, ExecCommand, ListChanges, ListCommands, ReadFile, ReadOutput, SandboxStatus,
    SearchFiles, StopCommand, ToolArguments, UndoChanges, WriteFile, WriteStdin,
};

pub const INSTRUCTIONS: &str = "Stockade runs shell commands in a sandbox, as jobs that survive restarts. \
    Calls block until something happens, so never sleep or poll in a loop: use wait_for, wait_for_port or write_stdin. \
    Output is trimmed for you, with its failure lines kept, so there is no need to pipe it to head or tail. \
    Results name the files that changed, and undo_changes takes any such change back.";

macro_rules! catalog {
    ($($tool:ident),*) => {
        /// A call of any tool, with arguments that have been checked.
        #[derive(Debug, Clone)]
        #[allow(clippy::large_enum_variant, reason = "there is one for each call, and it is taken apart at once")]
        pub enum ToolCall {
            $($tool($tool)),*
        }

        /// In the order in which they are listed.
        pub static TOOLS: [Tool; [$($tool::NAME),*].len()] =
            [$(Tool::new::<$tool>(|checked| serde_json::from_value(checked).map(ToolCall::$tool))),*];
    };
}

catalog!(
    ExecCommand,
    WriteStdin,
    ReadOutput,
    StopCommand,
    ListCommands,
    SandboxStatus,
    ReadFile,
    SearchFiles,
    EditFile,
    WriteFile,
    ApplyPatch,
    UndoChanges,
    ListChanges
);

#[derive(Debug)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// It changes nothing, so repeating it is harmless.
    pub read_only: bool,
    /// Made once, when the tool is first listed or called.
    parameters: LazyLock<Vec<Parameter>>,
    read: fn(Value) -> serde_json::Result<ToolCall>,
}

impl Tool {
    const fn new<T: ToolArguments>(read: fn(Value) -> serde_json::Result<ToolCall>) -> Self {
        let parameters: LazyLock<_> = LazyLock::new(parameters_of::<T>);
        Self { name: T::NAME, description: T::DESCRIPTION, read_only: T::READ_ONLY, parameters, read }
    }

    pub fn input_schema(&self, can_widen: bool) -> Map<String, Value> {
        schema_of(&self.parameters, can_widen)
    }
}

impl ToolCall {
    /// Takes the arguments as a model wrote them.
    pub fn parse(name: &str, arguments: Value) -> Result<Self, Refusal> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == name) else {
            let names = TOOLS.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
            let message = format!("There is no tool `{name:.80}`. The tools are: {names}.");
            return Err(Refusal::new(ErrorCode::UnknownTool, message));
        };
        let checked = check_arguments(name, &tool.parameters, arguments)?;
        (tool.read)(checked.into()).map_err(|error| Refusal::invalid(format!("{name}: {error}.")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A field of a type that has no flat schema would be listed as one thing and read as another.
    #[test]
    fn every_tool_reads_what_its_schema_allows() {
        for tool in &TOOLS {
            let schema = tool.input_schema(true);
            let sample = |property: &Value| match property["type"].as_str().unwrap() {
                "string" => property.get("enum").map_or(json!("text"), |choices| choices[0].clone()),
                "integer" => json!(7),
                "boolean" => json!(true),
                _ => json!(["text"]),
            };
            let properties = schema["properties"].as_object().unwrap();
            let arguments = properties.iter().map(|(name, property)| (name.clone(), sample(property)));
            assert_eq!(ToolCall::parse(tool.name, arguments.collect()).err(), None);
        }
    }

    #[test]
    fn a_schema_is_flat_and_says_what_is_required() {
        let schema = Value::from(Tool::new::<ReadOutput>(|_| unreachable!()).input_schema(true));
        assert_eq!(schema["required"], json!(["job_id"]));
        assert_eq!(schema["properties"]["job_id"], json!({"type": "integer"}));
        assert_eq!(
            schema["properties"]["wait_mode"],
            json!({"type": "string", "enum": ["completion", "output"], "description": "Return when the job ends, or at new output."})
        );
    }
}
