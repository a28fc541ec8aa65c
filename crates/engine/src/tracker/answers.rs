//! What the tracker does for each request.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;
use stockade_changes::{Findings, Gap, LeftOut};
use stockade_journal::{ChangeLog, Session, TrackedCall};

use super::account::Account;
use super::attribution::Claim;
use super::{Caller, OpenCall, Role, Tracker};
use crate::protocol::{Ask, Freshness, Tracked};

const MAX_LEFT_OUT: usize = 8;
const MAX_REMEMBERED_TOPICS: usize = 10_000;

impl Tracker {
    pub(super) fn answer(&mut self, index: usize, ask: Ask) -> Option<Tracked> {
        let mut tracked = Tracked::default();
        match ask {
            Ask::Begin(session, call) => tracked.notes.extend(self.begin(index, session, *call).err()),
            Ask::Started(id) => {
                self.callers[index].account_mut()?.call.origin.job_id = Some(id);
                return None;
            }
            Ask::Claim(paths) => {
                self.settle_if_taken();
                self.cut_calls_on(paths.iter().map(Path::new), None);
                let paths = paths.into_iter().map(PathBuf::from).collect();
                self.callers[index].role = Role::Writer(Claim { paths, ..Claim::default() });
            }
            Ask::Release(written) => self.release(index, written),
            Ask::End => tracked = self.end(index, false),
            Ask::EndWithJob => tracked = self.end(index, true),
            Ask::Leave => {}
            Ask::Sweep => tracked.freed = self.sweep(),
            Ask::Store(freshness) => self.store(freshness),
            Ask::Survey(hidden) => {
                self.last_hidden = hidden;
                self.settle();
                tracked.left_out = describe(self.snapshot.left_out());
            }
        }
        Some(tracked)
    }

    fn begin(&mut self, index: usize, session: String, call: TrackedCall) -> Result<(), String> {
        self.last_hidden.clone_from(&call.hidden);
        self.settle();
        if self.snapshot.is_behind() {
            return Err("there were too few descriptors or too little memory for a snapshot".into());
        }
        let account = Account::for_call(session, call, self.head.clone());
        self.callers[index].role =
            Role::Call(OpenCall { account, since: Instant::now(), is_noted: false }.into());
        Ok(())
    }

    pub(super) fn end(&mut self, index: usize, is_job_over: bool) -> Tracked {
        if !matches!(self.callers[index].role, Role::Idle) {
            self.settle_if_taken();
        }
        let Role::Call(mut call) = std::mem::replace(&mut self.callers[index].role, Role::Idle) else {
            return Tracked::default();
        };
        let account = &mut call.account;
        let standing = account.standing_gaps(&self.session);
        let mut tracked =
            account.close(&self.session, self.head.as_ref(), self.snapshot.blind_spots().collect());
        tracked.left_out = self.news_for(account);
        tracked.not_covered.retain(|gap| {
            !standing.contains(gap) || is_news(&mut self.told, &self.session, account, gap, || true)
        });
        if let (session, Some(id)) = account.job()
            && !self.jobs.has(session, id)
        {
            let lives_on = !is_job_over && self.jobs.adopt(&self.session, session, id, &account.call);
            match (lives_on, call.is_noted) {
                (true, false) => self.note_followed(account),
                (false, true) => self.history.followed().forget(session, id),
                _ => {}
            }
        }
        tracked
    }

    /// A command may have written a claimed path just before or after the writer did, and that is its change.
    fn release(&mut self, index: usize, written: Option<(String, u64)>) {
        self.settle_if_taken();
        let Role::Writer(claim) = std::mem::replace(&mut self.callers[index].role, Role::Idle) else {
            return;
        };
        if self.jobs.is_empty() && self.callers.iter().all(|caller| caller.account().is_none()) {
            return;
        }
        let read = |(session, id): (String, u64)| {
            ChangeLog::of(&self.session.sibling(&session)?).read(id).map(|change| change.entries)
        };
        if let Some(written) =
            self.session.or_log("read a write's change back", written.map_or(Ok(Vec::new()), read))
        {
            let findings = Findings { entries: claim.by_others(&written), ..Findings::default() };
            self.attribute(findings, self.head.clone().as_ref());
            self.close_between_calls();
        }
    }

    fn store(&mut self, freshness: Freshness) {
        if freshness != Freshness::Glance {
            self.settle_if_taken();
        } else if self.snapshot.is_taken()
            && !self.jobs.is_empty()
            && self.callers.iter().all(|caller| matches!(caller.role, Role::Idle))
        {
            self.look();
            self.jobs
                .newest()
                .into_iter()
                .for_each(|account| account.store(&self.session, self.head.as_ref()));
        }
        let calls = self.callers.iter_mut().filter_map(Caller::account_mut);
        calls
            .filter(|_| freshness == Freshness::JobsAndCalls)
            .for_each(|account| account.store(&self.session, self.head.as_ref()));
    }

    /// What is left out, unless this caller has been told while the same limits were met.
    fn news_for(&mut self, account: &Account) -> Vec<String> {
        let limits: Vec<Gap> = self.snapshot.limits_met().collect();
        let mut left_out = Vec::new();
        let snapshot = &self.snapshot;
        // Nobody expects undo in a cache.
        let look = || {
            left_out.extend(snapshot.left_out().into_iter().filter(|part| part.gap != Gap::Cache));
            !left_out.is_empty()
        };
        if is_news(&mut self.told, &self.session, account, limits, look) {
            describe(left_out)
        } else {
            Vec::new()
        }
    }
}

/// Whether this caller has yet to be told of `subject`. `is_worth_telling` is asked once, unless the tracker forgets.
fn is_news(
    told: &mut HashSet<String>,
    any_session: &Session,
    account: &Account,
    subject: impl Serialize,
    is_worth_telling: impl FnOnce() -> bool,
) -> bool {
    let topic =
        serde_json::to_string(&(&account.session, &account.call.audience, subject)).unwrap_or_default();
    if told.len() >= MAX_REMEMBERED_TOPICS {
        told.clear();
    }
    told.insert(topic.clone())
        && is_worth_telling()
        && !any_session
            .sibling(&account.session)
            .is_ok_and(|session| !ChangeLog::of(&session).is_news(&topic))
}

fn describe(left_out: Vec<LeftOut>) -> Vec<String> {
    let more = left_out.len().checked_sub(MAX_LEFT_OUT).filter(|&more| more > 0);
    left_out
        .iter()
        .take(MAX_LEFT_OUT)
        .map(LeftOut::to_string)
        .chain(more.map(|more| format!("{more} more")))
        .collect()
}
