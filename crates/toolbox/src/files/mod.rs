//! What the file tools share: the policy's view, a command's rights, masking, approval and the record.

mod outcome;

use std::path::PathBuf;

use stockade_api::{Approvable, ErrorCode, Mode, PendingApproval, Refusal, WriteResult, printable};
use stockade_changes::Step;
use stockade_engine::Writer;
use stockade_files::{View, WriteDraft};
use stockade_guards::guard_write;
use stockade_jobs::BorrowedFiles;
use stockade_journal::{LockedQuestions, Question, Session};
use stockade_output::Masker;
use stockade_policy::{Approvals, Config, Identity, Permission, Risk, first_release};
use stockade_sandbox::{CommandsRights, Inherited};

use crate::approval::{ApprovalWait, seek_once};
use crate::control::CallControl;
use crate::history::origin_of_call;
use crate::host::Toolbox;
use crate::masker::masker_for;
use crate::wait::DEFAULT_WAIT;
use outcome::Commit;

pub(crate) struct Files<'a> {
    toolbox: &'a Toolbox,
    pub session: Session,
    pub config: Config,
    pub view: View,
    pub masker: Masker,
    /// They need nobody's approval, and have no use for the names of tools.
    pub is_for_person: bool,
    fork: Option<BorrowedFiles>,
}

/// A headline, and the steps, each with its path as a command sees it.
type Planned = Result<(String, Vec<(PathBuf, Step)>), Refusal>;

/// A write, as a person is asked about it.
pub(crate) struct Intent<'a> {
    /// The tool and its path.
    pub cause: String,
    /// The other arguments.
    pub details: &'a [(&'a str, &'a str)],
    pub control: Option<&'a CallControl>,
}

impl Intent<'_> {
    fn digest(&self, mode: Mode) -> String {
        let mut identity = Identity::new("write approval", 2);
        identity.field("cause", &self.cause).shown("mode", mode);
        for (label, text) in self.details {
            identity.field("label", label).field("text", text);
        }
        identity.finish()
    }
}

/// Runs `action` with no more rights than a command has, and masks what it refuses.
pub(crate) fn with_files<T>(
    toolbox: &Toolbox,
    action: impl FnOnce(&mut Files<'_>) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let (session, config) = toolbox.working_session()?;
    toolbox.recover_writes(&session)?;
    let fork = toolbox.borrow_files(&session)?;
    let mut files = Files {
        toolbox,
        view: toolbox.view(&config, fork.as_ref())?,
        masker: masker_for(toolbox, &config),
        session,
        config,
        is_for_person: false,
        fork,
    };
    let done = match files.view.layout.as_ref().map(CommandsRights::of) {
        None => action(&mut files),
        Some(rights) => rights.and_then(|rights| rights.during(|| action(&mut files))).map_err(internal)?,
    };
    done.map_err(|refusal| {
        Refusal::new(
            refusal.code,
            files.masker.mask_whole(&refusal.message) + way_to_get(&refusal, &files.config),
        )
    })
}

/// A file tool takes no `permissions`, so a refusal that names one also says how to get it.
fn way_to_get(refusal: &Refusal, config: &Config) -> &'static str {
    if refusal.code != ErrorCode::NotPermitted || !refusal.message.contains("It needs the permission ") {
        ""
    } else if config.approvals == Approvals::Never {
        " Only the user can grant that, since approvals are off."
    } else {
        " To ask the user, do it by exec_command, with that in `permissions` and a `justification`. For file tools, the user runs `stockade allow` with it."
    }
}

fn internal(error: std::io::Error) -> Refusal {
    Refusal::new(ErrorCode::Internal, format!("Nothing changed: {error}."))
}

impl Files<'_> {
    /// Commits what `fill` drafts. It returns the headline, and can add to the result.
    pub fn draft(
        &self,
        intent: Intent<'_>,
        fill: impl FnOnce(&mut WriteDraft<'_>, &mut WriteResult) -> Result<String, Refusal>,
    ) -> Result<Approvable<WriteResult>, Refusal> {
        // A job may have been granted any of these, and shown its marker.
        let variables = self.toolbox.environment().iter().filter_map(|(name, _)| name.to_str());
        let granted = self.config.allow.iter().filter_map(|granted| match granted {
            Permission::Secret(name) => Some(&**name),
            _ => None,
        });
        let secrets: Vec<String> = variables.chain(granted).map(String::from).collect();
        let umask = Inherited::from_this_thread().map_err(internal)?.0.umask;
        self.write(intent, false, |writer, result| {
            let mut draft = WriteDraft::new(&self.view, &secrets, umask);
            let headline = fill(&mut draft, result)?;
            Ok((headline, draft.into_steps(&writer.blobs())?))
        })
    }

    /// For an undo. What that replaces was not written by its caller, and may exist nowhere else.
    pub fn restore(
        &self,
        intent: Intent<'_>,
        plan: impl FnOnce(&Writer<'_>, &mut WriteResult) -> Planned,
    ) -> Result<Approvable<WriteResult>, Refusal> {
        self.write(intent, true, plan)
    }

    fn write(
        &self,
        intent: Intent<'_>,
        is_undo: bool,
        plan: impl FnOnce(&Writer<'_>, &mut WriteResult) -> Planned,
    ) -> Result<Approvable<WriteResult>, Refusal> {
        self.check_may_write()?;
        match self.seek_approval(&intent)? {
            Some(pending) => Ok(Approvable::Pending(pending)),
            None => self.write_locked(intent, is_undo, plan).map(|(result, _)| Approvable::Done(result)),
        }
    }

    pub fn check_may_write(&self) -> Result<(), Refusal> {
        let message = "Nothing changed: the mode is read-only, and only the user can change that. Describe the change instead.";
        if self.config.mode == Mode::ReadOnly {
            Err(Refusal::new(ErrorCode::NotPermitted, message))
        } else {
            Ok(())
        }
    }

    /// Commits the steps that `plan` makes, and asks nobody. It also returns the write lock, under which both happen.
    pub fn write_locked(
        &self,
        intent: Intent<'_>,
        is_undo: bool,
        plan: impl FnOnce(&Writer<'_>, &mut WriteResult) -> Planned,
    ) -> Result<(WriteResult, Writer<'_>), Refusal> {
        let (writer, mut result) = (
            Writer::lock(&self.session, &self.view.mounted, self.config.track_changes)?,
            WriteResult::default(),
        );
        let (headline, steps) = plan(&writer, &mut result)?;
        if steps.is_empty() {
            result.notes.push("The files were like that already, so nothing changed.".into());
            return Ok((WriteResult { headline, ..result }, writer));
        }
        let outside = steps.iter().filter(|(path, step)| {
            !path.starts_with(&self.view.workspace)
                && !step.is_unrecorded
                && !step.entry.nodes().all(stockade_changes::Node::is_folder)
        });
        let mut not_covered = std::mem::take(&mut result.changed.not_covered);
        not_covered.extend(
            outside.take(8).map(|(path, _)| format!("{:.200} (outside the workspace)", path.display())),
        );
        let origin =
            origin_of_call(self.toolbox, format!("{:.500}", self.masker.mask_whole(&intent.cause)), None);
        let names = steps.iter().map(|(path, step)| (step.entry.path.clone(), path.clone())).collect();
        let files =
            steps.iter().filter(|(_, step)| !step.entry.nodes().all(stockade_changes::Node::is_folder));
        let files: Vec<PathBuf> = files.map(|(path, _)| path.clone()).collect();
        let steps = steps.into_iter().map(|(_, step)| step).collect();
        let commit = || writer.commit(steps, origin, not_covered, is_undo, &self.config.limits);
        let review = self.fork.as_ref().filter(|_| self.session.fork.is_some()).map(|fork| || {
            let unknown = |error| vec![format!("Whether git would obey what was written is UNKNOWN: the guards did not answer ({error}).")];
            fork.review_write().unwrap_or_else(unknown)
        });
        let (written, notes) = guard_write(&self.session, self.view.layout.as_ref(), &files, review, commit);
        result.notes.extend(notes);
        let Self { session, view, masker, config, .. } = self;
        let commit = Commit {
            session,
            view,
            masker,
            is_tracked: config.track_changes,
            is_undo,
            is_for_person: self.is_for_person,
        };
        commit.conclude(written?, &names, &headline, result).map(|result| (result, writer))
    }

    fn seek_approval(&self, intent: &Intent<'_>) -> Result<Option<PendingApproval>, Refusal> {
        if self.is_for_person || self.config.approvals != Approvals::Always {
            return Ok(None);
        }
        let question = || {
            let (cause, rule) =
                (printable(&self.masker.mask_whole(&intent.cause)), Err("it is no command".into()));
            let mut question = Question::new(cause, self.view.workspace.clone(), Risk::Elevated, rule);
            question.approval.reasons =
                vec![r#"changing files needs approval under approvals = "always""#.into()];
            question.approval.details = intent
                .details
                .iter()
                .map(|(label, text)| ((*label).into(), self.masker.mask_whole(text)))
                .collect();
            question
        };
        let digest = Some(first_release::write_digest(&intent.cause, intent.details, self.config.mode))
            .filter(|digest| LockedQuestions::may_have_asked(&self.session, digest))
            .unwrap_or_else(|| intent.digest(self.config.mode));
        seek_once(
            self.toolbox,
            &self.config,
            &digest,
            question,
            ApprovalWait { time: DEFAULT_WAIT, control: intent.control },
        )
    }
}
