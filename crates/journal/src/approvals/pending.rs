//! Questions that wait for a person, and their answers.

use std::io;

use rustix::fs::inotify::WatchFlags;
use sha2::{Digest, Sha256};
use stockade_policy::{ErrorCode, Limits, Permission, Refusal, Rule};

use crate::approvals::json::write_json;
use crate::approvals::question::{Answer, FORMAT, LIFE_MS, Question};
use crate::approvals::saved_grants::{self, GrantScope};
use crate::approvals::saved_rules;
use crate::audit::{self, AuditEvent};
use crate::clock::unix_ms;
use crate::disk::dir::Dir;
use crate::disk::watch::FolderWatch;
use crate::error::unusable;
use crate::session::Session;

pub(crate) const APPROVALS: &str = "approvals";
const MAX_PENDING: usize = 200;

/// A workspace's questions, locked against all other callers.
#[derive(Debug)]
pub struct LockedQuestions<'a> {
    session: &'a Session,
    dir: Dir,
}

impl<'a> LockedQuestions<'a> {
    pub fn lock(session: &'a Session) -> Result<Self, Refusal> {
        let dir = session.workspace_dir.open_or_create(APPROVALS).and_then(|dir| dir.lock());
        Ok(Self { session, dir: dir.map_err(unusable)? })
    }

    /// Whether the session may have a question about the request with this digest. It takes no lock.
    pub fn may_have_asked(session: &Session, digest: &str) -> bool {
        !session.workspace_dir.lacks(&format!("{APPROVALS}/{}", question_file(session, digest)))
    }

    /// This session's question about the request with this digest.
    pub fn find(&self, digest: &str) -> Result<Option<Question>, Refusal> {
        self.read(&question_file(self.session, digest))
    }

    /// Those of every session, oldest first.
    pub fn all(&self) -> Result<Vec<Question>, Refusal> {
        let mut all: Vec<Question> = self.entries()?.into_iter().map(|(_, question)| question).collect();
        all.sort_by_key(|question| question.approval.expires_unix_ms);
        Ok(all)
    }

    pub fn pose(&self, digest: &str, mut question: Question) -> Result<Question, Refusal> {
        if self.all()?.iter().filter(|question| question.answer.is_none()).count() >= MAX_PENDING {
            let message =
                "200 requests wait for approval already. Ask the user to go through `stockade approvals`.";
            return Err(Refusal::new(ErrorCode::TooLarge, message));
        }
        // Wide enough that no two ever share one: a spent id stays behind as a key.
        let id = getrandom::u64().map_err(|error| unusable(io::Error::other(error.to_string())))? >> 24;
        question.approval.approval_id = format!("{id:010x}");
        question.approval.session = self.session.name.as_str().into();
        question.approval.expires_unix_ms = unix_ms() + LIFE_MS;
        write_json(&self.dir, &question_file(self.session, digest), &question)?;
        Ok(question)
    }

    /// An answer can be changed until it is acted on, if `may_replace` agrees. Returns the question as it was.
    pub fn answer(
        &self,
        id: &str,
        answer: Answer,
        decider: &str,
        limits: &Limits,
        may_replace: impl FnOnce(&Question) -> Result<(), Refusal>,
    ) -> Result<Question, Refusal> {
        let (name, question) = self.by_id(id.trim())?.ok_or_else(|| {
            let message = format!(
                "There is no approval {:.40} in the workspace {}: it has been used or has expired, or its command \
                 runs by a rule now, or by a saved grant. `stockade approvals` lists those that wait.",
                format!("{id:?}"),
                self.session.workspace.display()
            );
            Refusal::new(ErrorCode::NotFound, message)
        })?;
        may_replace(&question)?;
        let rule = (answer == Answer::ApproveAlways).then(|| question.rule.clone()).transpose().map_err(
            |cause| {
                let message = format!(
                    "Nothing was approved: no rule can be saved, because {cause}. Approve it for once."
                );
                Refusal::new(ErrorCode::NotPermitted, message)
            },
        )?;
        let saved = if rule.is_some() { saved_rules::load(self.session)? } else { Vec::new() };
        let reason = if let Answer::Deny(reason) = &answer { Some(&**reason) } else { None };
        let event = AuditEvent::Decision {
            approval_id: &question.approval.approval_id,
            approved: reason.is_none(),
            decider,
            uid: rustix::process::getuid().as_raw(),
            saves_rule: rule.is_some(),
            reason,
        };
        match audit::append_for(self.session, &question.approval.session, &event, limits) {
            // Access must be able to shrink even when the log cannot grow.
            audited if reason.is_some() => _ = self.session.or_log("audit a denial", audited),
            audited => audited.map_err(unusable)?,
        }
        let Some(rule) = rule else {
            let answered =
                Question { answer: Some(answer), decider: Some(decider.into()), ..question.clone() };
            return write_json(&self.dir, &name, &answered).map(|()| question);
        };
        self.save_rules(&[&saved[..], &[rule]].concat())?;
        // The command now runs by the rule. The question's removal wakes every caller that waits.
        if let Err(error) = self.dir.unlink(&name) {
            return self.save_rules(&saved).and(Err(unusable(error)));
        }
        self.session.or_log("sync an approval's removal", self.dir.sync());
        Ok(question)
    }

    /// Returns whether this caller was the one to spend it.
    pub fn spend(&self, id: &str) -> Result<bool, Refusal> {
        let Some((name, _)) = self.by_id(id)? else { return Ok(false) };
        self.dir.unlink(&name).and_then(|()| self.dir.sync()).map(|()| true).map_err(unusable)
    }

    /// For a session that is dropped. A later one of its name must not find them approved.
    pub fn withdraw_own(&self) -> Result<(), Refusal> {
        let own = self
            .entries()?
            .into_iter()
            .filter(|(_, question)| question.approval.session == self.session.name());
        own.into_iter().try_for_each(|(name, _)| self.dir.unlink(&name)).map_err(unusable)
    }

    pub fn save_rules(&self, rules: &[Rule]) -> Result<(), Refusal> {
        saved_rules::save(self.session, rules)
    }

    /// `session` is any of the workspace's.
    pub fn save_grants(
        &self,
        session: &Session,
        scope: GrantScope,
        all: &[Permission],
    ) -> Result<(), Refusal> {
        saved_grants::save(session, scope, all)
    }

    /// Gives up the lock. From here on it wakes when a question is posed, answered or spent.
    pub fn into_watch(self) -> FolderWatch {
        FolderWatch::new([(self.dir.path().into(), WatchFlags::MOVED_TO | WatchFlags::DELETE)])
    }

    fn by_id(&self, id: &str) -> Result<Option<(String, Question)>, Refusal> {
        let mut entries = self.entries()?.into_iter();
        Ok(entries.find(|(_, question)| question.approval.approval_id.eq_ignore_ascii_case(id)))
    }

    fn entries(&self) -> Result<Vec<(String, Question)>, Refusal> {
        let names = self.dir.names().map_err(unusable)?.into_iter().filter(|name| name.ends_with(".json"));
        let entry = |name: String| Ok(self.read(&name)?.map(|question| (name, question)));
        names.map(entry).filter_map(Result::transpose).collect()
    }

    /// A corrupt one approves nothing, and is asked again. One that cannot be read just now may be a denial.
    fn read(&self, name: &str) -> Result<Option<Question>, Refusal> {
        let json = self.dir.read(name).map_err(unusable)?;
        let Some(question) = json.and_then(|json| serde_json::from_slice::<Question>(&json).ok()) else {
            return Ok(None);
        };
        if question.approval.expires_unix_ms <= unix_ms() {
            self.dir.remove(name);
            return Ok(None);
        }
        Ok((question.version == FORMAT).then_some(question))
    }
}

fn question_file(session: &Session, digest: &str) -> String {
    hex::encode(Sha256::digest(format!("{}/{digest}", session.name.as_str()))) + ".json"
}
