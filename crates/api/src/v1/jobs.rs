use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::Problem;
use crate::results::ToolResult;
use crate::stream::Stream;

/// A command to run as a job.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StartJob {
    /// A script for the session's shell. Give this or `argv`.
    pub cmd: Option<String>,
    /// A program and its arguments, with no shell.
    pub argv: Option<Vec<String>>,
    /// Where it starts: by default the session's own folder, and otherwise any that `cd` could reach.
    pub workdir: Option<PathBuf>,
    /// Variables to add to the environment.
    pub env: BTreeMap<String, String>,
    /// Text for its input, which then ends.
    pub stdin: Option<String>,
    /// Keep its input open for later requests. A terminal's always is.
    pub open_stdin: bool,
    /// Answer as soon as it has started.
    pub background: bool,
    /// Give it a terminal of this size. All its output is then `stdout`.
    #[serde(deserialize_with = "super::object")]
    pub terminal: Option<TerminalSize>,
    /// Give it one pipe for both streams, which keeps their order. All its output is then `stdout`.
    pub merge_streams: bool,
    /// End it after this long. By default 15 minutes, or 24 hours in the background or on a terminal.
    #[schemars(range(min = 1))]
    pub timeout_ms: Option<u64>,
    /// Let what the command leaves running outlast the timeout, for as long as a job in the background may.
    pub keep_leftovers: bool,
    /// A name. Scripts that share it keep their folder and exported variables.
    pub context: Option<String>,
    /// In an image: the name or number of the user to run as, in place of root.
    pub user: Option<String>,
    /// More access for this job, such as `net:example.com`. It takes a rule or a person's approval.
    pub permissions: Vec<String>,
    /// Tells that person why.
    pub justification: Option<String>,
    /// Stop the job if this request's connection closes before the command has ended.
    pub stop_on_disconnect: bool,
    /// The budget of the result's `text`, at 4 bytes a token: 2,048 by default and 16,384 at most.
    pub max_output_tokens: Option<u64>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TerminalSize {
    #[schemars(range(min = 1, max = 1000))]
    pub rows: u16,
    #[schemars(range(min = 1, max = 1000))]
    pub columns: u16,
}

/// One line of a job's stream. The last is a `result` or an `error`: a stream that ends without either was cut off.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The job that the rest is about.
    Started {
        job_id: u64,
    },
    /// Bytes as the job wrote them, but for masked secrets.
    Output {
        stream: Stream,
        /// The offset of the first in that stream.
        cursor: u64,
        /// In base64.
        data: String,
    },
    /// Output that is no longer stored, since the job has written more than `limits.stored_output`.
    Gap {
        stream: Stream,
        cursor: u64,
        length: u64,
    },
    /// How the job stands, and what a model would be told.
    Result {
        result: Box<ToolResult>,
    },
    Error {
        error: Problem,
    },
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Follow {
    /// How many bytes of standard output to pass over.
    pub stdout: u64,
    /// The same for standard error.
    pub stderr: u64,
    pub until: Until,
    /// As when a job is started.
    pub max_output_tokens: Option<u64>,
}

/// When a stream of output ends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    /// After what is stored now.
    Now,
    /// When the command has ended.
    #[default]
    Exit,
    /// When all that it left running has ended too.
    End,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InputQuery {
    /// Then close the job's input. On a terminal this presses Ctrl-D.
    pub eof: bool,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct InputResult {
    /// False if the job has ended, or has closed its input.
    pub delivered: bool,
    /// How long standard output was before this input. Any reply comes after that offset.
    pub stdout: u64,
    /// The same for standard error.
    pub stderr: u64,
}

/// Any wait also ends when the job does. The result's `matched` says whether what was waited for came.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WaitForJob {
    /// Wait until the output matches this regular expression.
    pub pattern: Option<String>,
    /// How many bytes of standard output to pass over in that search.
    pub stdout: u64,
    /// The same for standard error.
    pub stderr: u64,
    /// Wait until this TCP port of the session has a listener.
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
    /// The longest wait: 45 seconds by default, and 10 minutes at most. The job runs on.
    pub timeout_ms: Option<u64>,
}
