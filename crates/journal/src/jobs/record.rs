//! What is known of a job, as `record.json` holds it.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
pub use stockade_api::{Backend, Limit, SandboxInfo, Status};
use stockade_output::{Masker, Size};
use stockade_policy::{Grant, Plan, Withheld};

use crate::clock::unix_ms;

/// Fields may be added with defaults. Anything else needs a new number and a migration.
const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// The start of the command. The whole of it, its input and its environment are not stored.
    pub command: String,
    pub workdir: PathBuf,
    pub sandbox: SandboxInfo,
    pub started_unix_ms: u64,
    pub lifetime_ms: u64,
    pub grace_ms: u64,
    /// The size of the terminal that is its standard output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminal: Option<Size>,
    /// For people. Whether a job lives is only ever decided by its lock.
    pub supervisor_pid: i32,
    /// How the command ended. Processes that it started may live on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<String>,
    /// How the processes that outlived the command were ended, unless they exited by themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_running_ended: Option<Status>,
    /// Each stream's length. Set once no process is left, which makes the record final.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub produced: Option<[u64; 2]>,
    /// Each stream's length when the command ended, while processes that it left may still add to them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub produced_so_far: Option<[u64; 2]>,
    /// The machine's boot, if the output was not synced before this record was stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsynced_in_boot: Option<String>,
    /// How many bytes of output were not stored by then, and so are no power cut's doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_bytes: Option<NonZeroU64>,
    /// Found on reading the record after a restart, and never stored.
    #[serde(skip)]
    pub has_damaged_output: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<String>,
    /// Those of `denied` that the resolver or the gate refused. The others are inferred from the output.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied_seen: Vec<String>,
    /// The program could not be started. The exit code and the message on stderr are Stockade's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_started: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub likely_denied: Option<String>,
    #[serde(default, skip_serializing_if = "Grant::is_empty")]
    pub grant: Grant,
    /// Approvals were off, so asking for what it was denied would be refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cannot_ask: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub wall_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pipeline: Vec<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
}

impl Outcome {
    pub fn new(status: Status) -> Self {
        Self { status, exit_code: None, signal: None, wall_ms: None, pipeline: Vec::new(), limit: None }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Corrupt(#[from] serde_json::Error),
    #[error("it has format {0}, which needs a newer Stockade")]
    NewerFormat(u32),
}

impl Record {
    /// The note on output that a power cut may have damaged.
    pub const DAMAGED_OUTPUT: &str = "The machine has restarted since, and this output was not synced. Parts of it are \
        missing or are NUL bytes, which a power cut may have caused.";

    pub fn new(plan: &Plan, backend: Backend) -> Self {
        Self {
            version: FORMAT,
            command: masker(&plan.secrets, &plan.withheld).mask(&plan.program.preview()),
            workdir: plan.workdir.clone(),
            sandbox: SandboxInfo::new(plan.mode, backend),
            started_unix_ms: unix_ms(),
            lifetime_ms: plan.leftovers_lifetime.as_millis() as u64,
            grace_ms: plan.limits.grace.as_millis() as u64,
            terminal: plan
                .terminal
                .filter(|terminal| terminal.streams[1])
                .map(|terminal| Size { rows: terminal.rows, columns: terminal.columns }),
            supervisor_pid: rustix::process::getpid().as_raw_nonzero().get(),
            outcome: None,
            left_running: Vec::new(),
            left_running_ended: None,
            produced: None,
            produced_so_far: None,
            unsynced_in_boot: None,
            missing_bytes: None,
            has_damaged_output: false,
            notes: Vec::new(),
            denied: Vec::new(),
            denied_seen: Vec::new(),
            never_started: false,
            likely_denied: None,
            grant: plan.grant.clone(),
            cannot_ask: !plan.may_ask,
        }
    }

    pub fn parse(json: &[u8]) -> Result<Self, RecordError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice(json)? {
            Versioned { version: FORMAT } => Ok(serde_json::from_slice(json)?),
            Versioned { version } => Err(RecordError::NewerFormat(version)),
        }
    }

    pub fn status(&self) -> Status {
        self.outcome.as_ref().map_or(Status::Running, |outcome| outcome.status)
    }

    /// Whether any of the job's processes may still be alive.
    pub fn is_live(&self) -> bool {
        self.produced.is_none() && self.status() != Status::Unknown
    }

    pub fn left_running_until_unix_ms(&self) -> Option<u64> {
        (!self.left_running.is_empty()).then(|| self.started_unix_ms.saturating_add(self.lifetime_ms))
    }

    /// How long the command ran, or has run so far.
    pub fn wall_ms(&self) -> Option<u64> {
        self.outcome
            .as_ref()
            .map_or(Some(unix_ms().saturating_sub(self.started_unix_ms)), |outcome| outcome.wall_ms)
    }

    /// Reads an unfinished record whose supervisor is gone for what it proves.
    pub fn abandon(&mut self) {
        if !std::mem::take(&mut self.left_running).is_empty() {
            self.left_running_ended = Some(Status::Unknown);
            self.notes.push(
                "The processes that outlived the command are gone, and how they ended was not recorded: the job's \
                 supervisor was killed, the disk was full or the machine restarted."
                    .into(),
            );
        }
        self.produced = Some(self.produced_so_far.unwrap_or_default());
        if self.outcome.is_none() {
            self.outcome = Some(Outcome::new(Status::Unknown));
            self.notes.push(
                "No outcome was recorded: the job's supervisor was killed, the disk was full or the machine \
                 restarted. The command may have run in part or in whole; check its effects before repeating it."
                    .into(),
            );
        }
    }
}

/// What confines a job, given what its sandbox enforces.
pub fn backend_of(confinement: Option<stockade_sandbox::Confinement>) -> Backend {
    confinement.map_or(Backend::None, |walls| {
        if walls.has_namespaces { Backend::Namespaces } else { Backend::Landlock }
    })
}

pub fn masker(secrets: &[(String, OsString)], withheld: &[Withheld]) -> Masker {
    Masker::with_withheld(
        secrets.iter().map(|(name, value)| (&**name, value.as_encoded_bytes())),
        withheld.iter().filter_map(|each| Some((&*each.name, each.masked.as_ref()?.as_encoded_bytes()))),
    )
}
