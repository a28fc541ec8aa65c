//! A session's files and ports, reached by a job that does nothing else. So the policy, the sandbox, the guards and
//! undo treat each operation as they do a command.

use std::fs::File;
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use stockade_api::v1::{Entry, Problem};
use stockade_api::{ErrorCode, Refusal, Status, ToolResult};
use stockade_jobs::{Job, Passthrough, Wake};
use stockade_policy::{Input, Program, Request};
use stockade_sandbox::sys::{Channel, Poll};
use stockade_sandbox::{Builtin, BuiltinReply, UploadPiece};

use crate::approval::{ApprovalWait, Authorization, authorize};
use crate::control::CallControl;
use crate::history::CallTracking;
use crate::host::Toolbox;
use crate::launch::{Launched, launch};
use crate::report::summarize;
use crate::wait::DEFAULT_WAIT;

const MAX_PATH_BYTES: usize = 4095;

/// A session's files, as one of its commands would find them.
pub struct Files<'a> {
    pub toolbox: &'a Toolbox,
    /// In an image: who to act as, in place of root.
    pub user: Option<String>,
    pub control: &'a CallControl,
}

/// A builtin whose job has started.
struct Operation<'a> {
    job: Job,
    tracking: CallTracking,
    channel: Channel,
    control: &'a CallControl,
}

impl<'a> Files<'a> {
    pub fn open(self, path: PathBuf) -> Result<File, Problem> {
        self.start(Builtin::Read(checked_path(path)?))?.opened().map(File::from)
    }

    /// Takes `content` only once the file is known to be writable. Should that fail, the file stays as it was.
    pub fn write(
        self,
        path: PathBuf,
        content: impl Iterator<Item = Result<Vec<u8>, Problem>>,
    ) -> Result<ToolResult, Problem> {
        let mut operation = self.start(Builtin::Write(checked_path(path)?))?;
        let mut reply = operation.reply();
        if matches!(reply, Some(BuiltinReply::Ready)) {
            let pieces = content.map(|bytes| bytes.map(|bytes| UploadPiece::Bytes(bytes.into())));
            for piece in pieces.chain([Ok(UploadPiece::End)]) {
                match piece.map(|piece| operation.channel.send(&piece)) {
                    Ok(Ok(())) => {}
                    // Its reply says why.
                    Ok(Err(_)) => break,
                    Err(problem) => {
                        // Hung up on, it removes its draft.
                        let _ = operation.end(None);
                        return Err(problem);
                    }
                }
            }
            reply = operation.reply();
        }
        operation.end(reply).map(|(_, result)| result)
    }

    pub fn stat(self, path: PathBuf) -> Result<Entry, Problem> {
        self.start(Builtin::Stat(checked_path(path)?))?.entries()?.pop().ok_or_else(garbled)
    }

    pub fn resolve(self, path: PathBuf) -> Result<String, Problem> {
        let mut operation = self.start(Builtin::Resolve(checked_path(path)?))?;
        let reply = operation.reply();
        if let (BuiltinReply::Path(path), _) = operation.end(reply)? { Ok(path) } else { Err(garbled()) }
    }

    pub fn list(self, path: PathBuf) -> Result<Vec<Entry>, Problem> {
        self.start(Builtin::List(checked_path(path)?))?.entries()
    }

    pub fn make_folder(self, path: PathBuf) -> Result<ToolResult, Problem> {
        self.start(Builtin::MakeFolder(checked_path(path)?))?.done()
    }

    pub fn remove(self, path: PathBuf, is_recursive: bool) -> Result<ToolResult, Problem> {
        let remove = if is_recursive { Builtin::RemoveAll } else { Builtin::Remove };
        self.start(remove(checked_path(path)?))?.done()
    }

    pub fn rename(self, from: PathBuf, to: PathBuf) -> Result<ToolResult, Problem> {
        self.start(Builtin::Move(checked_path(from)?, checked_path(to)?))?.done()
    }

    fn start(self, builtin: Builtin) -> Result<Operation<'a>, Problem> {
        let Self { toolbox, user, control } = self;
        let request = Request {
            is_builtin: true,
            user: toolbox.other_user(user)?,
            input: Input::Caller,
            ..Request::new(Program::Argv(builtin.argv()), toolbox.workspace().into())
        };
        let used_up = || {
            Problem::new(
                ErrorCode::Conflict,
                "Nothing was done: another request has used the approval. Try again.",
            )
        };
        let cleared =
            match authorize(toolbox, request, ApprovalWait { time: DEFAULT_WAIT, control: Some(control) })? {
                Authorization::Cleared(cleared) => cleared,
                Authorization::Pending(pending) => return Err(pending.into()),
                Authorization::Ran(_) => return Err(used_up()),
            };
        let (channel, theirs) = Channel::pair().map_err(|error| {
            Problem::new(ErrorCode::Internal, format!("Nothing was done: {error}. Try again."))
        })?;
        let passthrough = Passthrough { stdin: Some(theirs.as_fd()), follow: false, merge_streams: false };
        let Launched { job, tracking, .. } = launch(toolbox, &cleared, Some(passthrough), Some(control))?;
        if job.is_new() { Ok(Operation { job, tracking, channel, control }) } else { Err(used_up()) }
    }
}

/// To a port of the session's loopback.
pub fn connect(toolbox: &Toolbox, port: u16, control: &CallControl) -> Result<TcpStream, Problem> {
    Files { toolbox, user: None, control }.start(Builtin::Connect(port))?.opened().map(TcpStream::from)
}

impl Operation<'_> {
    /// `None` if the job has ended without one, or the call was interrupted.
    fn reply(&mut self) -> Option<BuiltinReply> {
        while !self.control.is_interrupted() {
            if let Some(reply) = self.channel.try_receive().ok()? {
                return Some(reply);
            }
            Poll::default()
                .readable(&self.channel, ())
                .readable(&self.control.descriptor(), ())
                .wait(None)
                .ok()?;
        }
        None
    }

    fn done(mut self) -> Result<ToolResult, Problem> {
        let reply = self.reply();
        self.end(reply).map(|(_, result)| result)
    }

    fn entries(mut self) -> Result<Vec<Entry>, Problem> {
        let reply = self.reply();
        if let (BuiltinReply::Entries(entries), _) = self.end(reply)? { Ok(entries) } else { Err(garbled()) }
    }

    fn opened(mut self) -> Result<OwnedFd, Problem> {
        let (reply, opened) = (self.reply(), self.channel.take_first_descriptor());
        self.end(reply).and_then(|_| opened.ok_or_else(garbled))
    }

    /// Waits for the job, whose result says what has changed.
    fn end(self, reply: Option<BuiltinReply>) -> Result<(BuiltinReply, ToolResult), Problem> {
        let Self { mut job, tracking, channel, control } = self;
        drop(channel);
        while !job.has_outcome() && job.wait(None, Some(control.descriptor())) != Wake::Interrupted {}
        let result = ToolResult::from(summarize(&mut job, tracking, reply.is_none()));
        match reply {
            Some(BuiltinReply::Failed { errno, message }) => Err(failure(errno, &message, &result)),
            Some(reply) => Ok((reply, result)),
            // It could not begin, as for a user that the image lacks.
            None if result.status == Status::Failed && result.exit_code == Some(126) => {
                Err(Refusal::invalid(format!(
                    "Nothing was done: {}",
                    result.stderr.trim_start_matches("stockade: ").trim()
                ))
                .into())
            }
            None => Err(Problem::new(
                ErrorCode::Unconfirmed,
                format!("It was cut off, and may be done in part. {}", result.text),
            )),
        }
    }
}

fn failure(errno: Option<i32>, message: &str, result: &ToolResult) -> Problem {
    use io::ErrorKind::{FileTooLarge, NotFound, PermissionDenied, ReadOnlyFilesystem};
    let code = match errno.map(|errno| io::Error::from_raw_os_error(errno).kind()) {
        Some(NotFound) => ErrorCode::NotFound,
        Some(PermissionDenied | ReadOnlyFilesystem) => ErrorCode::NotPermitted,
        Some(FileTooLarge) => ErrorCode::TooLarge,
        _ => ErrorCode::FileSystem,
    };
    let mut message = format!("{message}.");
    if result.grantable().count() < result.denied.len() {
        message += " The mode is read-only, in which no write: permission applies.";
    } else if !result.denied.is_empty() {
        message += &format!(" It needs the permission {}.", result.denied.join(", "));
    } else if let Some(likely) = &result.likely_denied {
        message += &format!(" The sandbox is the likely cause: {}.", likely.trim_end_matches('.'));
    }
    if let Some(id) = result.change_id {
        message += &format!(" What it had changed by then is change {id}.");
    }
    Problem { errno, ..Problem::new(code, message) }
}

pub(super) fn checked_path(path: PathBuf) -> Result<PathBuf, Refusal> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if bytes.is_empty() || bytes.len() > MAX_PATH_BYTES || bytes.contains(&0) {
        return Err(Refusal::invalid("A path must have 1 to 4095 bytes, and no NUL."));
    }
    if path.starts_with("~") {
        return Err(Refusal::invalid(
            "Only a shell expands `~`. Give the whole path, or `./~` for a folder of that name.",
        ));
    }
    Ok(path)
}

fn garbled() -> Problem {
    Problem::new(ErrorCode::Internal, "The job's answer was not the one that was asked for. Try again.")
}
