//! An append-only log of requests, decisions and outcomes, one JSON object a line.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::OFlags;
use serde::Serialize;
use stockade_policy::{Decision, Grant, Limits, Mode, Permission, Refusal, Risk};

use crate::approvals::saved_grants::GrantScope;
use crate::disk::dir::found;
use crate::error::unusable;
use crate::jobs::record::Status;
use crate::layout::{AUDIT_LOG, OLDER_AUDIT_LOG};
use crate::session::Session;

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum AuditEvent<'a> {
    Request {
        command: &'a str,
        workdir: &'a Path,
        mode: Mode,
        risk: Risk,
        decision: Decision,
        #[serde(skip_serializing_if = "Option::is_none")]
        job_id: Option<u64>,
        #[serde(flatten)]
        grant: &'a Grant,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        reasons: &'a [String],
        #[serde(skip_serializing_if = "Option::is_none")]
        justification: Option<&'a str>,
        /// The variables and input that a person was shown.
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        details: &'a [(String, String)],
    },
    Decision {
        approval_id: &'a str,
        approved: bool,
        decider: &'a str,
        uid: u32,
        saves_rule: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'a str>,
    },
    GrantSaved(GrantChange<'a>),
    GrantForgotten(GrantChange<'a>),
    Fork {
        names: &'a [String],
    },
    /// Of the line's own session.
    Drop {
        forced: bool,
    },
    /// Without `opens`, the token opens every session.
    TokenCreated {
        token_id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        opens: Option<&'a str>,
    },
    TokenRevoked {
        token_id: &'a str,
    },
    /// By a file tool, a merge or an undo.
    Write {
        cause: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        change_id: Option<u64>,
        paths: Vec<String>,
    },
    /// This and the next stand for `count` that were alike, within a second.
    Connection {
        job_id: u64,
        host: String,
        port: u16,
        inspected: bool,
        count: u64,
    },
    Http {
        job_id: u64,
        host: String,
        port: u16,
        method: String,
        path: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
        count: u64,
    },
    /// So many of those two came after the job had had its share of the log.
    UnlistedTraffic {
        job_id: u64,
        count: u64,
    },
    Outcome {
        job_id: u64,
        status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        approval_id: Option<&'a str>,
    },
}

#[derive(Debug, Serialize)]
pub struct GrantChange<'a> {
    permissions: &'a [Permission],
    scope: GrantScope,
    decider: &'a str,
    uid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_id: Option<&'a str>,
}

impl<'a> GrantChange<'a> {
    pub fn new(
        permissions: &'a [Permission],
        scope: GrantScope,
        decider: &'a str,
        approval_id: Option<&'a str>,
    ) -> Self {
        Self { permissions, scope, decider, uid: rustix::process::getuid().as_raw(), approval_id }
    }
}

#[derive(Serialize)]
struct AuditLine<'a> {
    version: u32,
    time: String,
    workspace: &'a Path,
    session: &'a str,
    #[serde(flatten)]
    event: &'a AuditEvent<'a>,
}

/// What both files together may take of `limits.state`.
pub(crate) fn share(limits: &Limits) -> u64 {
    (limits.state / 16).min(2 * MAX_FILE_BYTES)
}

pub fn append(session: &Session, event: &AuditEvent<'_>, limits: &Limits) -> Result<(), Refusal> {
    append_for(session, session.name(), event, limits).map_err(unusable)
}

/// `asker` names the session that the event is about.
pub fn append_for(session: &Session, asker: &str, event: &AuditEvent<'_>, limits: &Limits) -> io::Result<()> {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    let line = serde_json::to_vec(&AuditLine {
        version: 1,
        time,
        workspace: &session.identity,
        session: asker,
        event,
    })?;
    let file = session.root.append_line([AUDIT_LOG, OLDER_AUDIT_LOG], line, share(limits) / 2)?;
    let opens_walls = match event {
        AuditEvent::Decision { .. } | AuditEvent::GrantSaved(_) => true,
        AuditEvent::Request { job_id, grant, .. } => job_id.is_some() && grant.escalate,
        _ => false,
    };
    if opens_walls { session.root.at(AUDIT_LOG, file.sync_data()) } else { Ok(()) }
}

/// This workspace's lines, oldest first. One that a full disk cut short is left out.
pub fn lines(session: &Session) -> Result<impl Iterator<Item = io::Result<String>> + use<>, Refusal> {
    let open = |name| found(session.root.file(name, OFlags::RDONLY)).map_err(unusable);
    let files = [open(OLDER_AUDIT_LOG)?, open(AUDIT_LOG)?].into_iter().flatten();
    let lines = files.flat_map(|file| BufReader::new(file).split(b'\n'));
    let workspace = session.identity.to_string_lossy().into_owned();
    let own_entry = move |line: Vec<u8>| {
        // A line that was cut short has no end, so the next one follows it directly.
        let entry = str::from_utf8(&line[memchr::memmem::rfind(&line, br#"{"version":"#)?..]).ok()?;
        let fields: serde_json::Value = serde_json::from_str(entry).ok()?;
        (fields["workspace"] == workspace).then(|| entry.to_owned())
    };
    Ok(lines.filter_map(move |line| line.map(&own_entry).transpose()))
}
