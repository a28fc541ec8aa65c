//! All the guards of one sandbox, through the jobs that it serves.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use stockade_journal::Session;
use stockade_sandbox::sys::Poll;
use stockade_sandbox::{Layout, Sandbox};

use crate::findings::Findings;
use crate::git::{self, ConfigCopy, Indexes, Repositories};
use crate::home::HomeNews;
use crate::lapses::Lapses;
use crate::looks::Looks;
use crate::obeyed::{self, Obeyed};
use crate::{created, sketches};

/// Disarming a pointer can bring another repository into play.
const MAX_ROUNDS: usize = 4;

pub struct Guards<'a> {
    session: &'a Session,
    layout: &'a Layout,
    copies: Vec<ConfigCopy<'a>>,
    lapses: Lapses<'a>,
    home: HomeNews,
    /// The workspace as it was last seen, and the looks that show whether it still is.
    repositories: Repositories,
    obeyed: Obeyed,
    looks: Option<Looks>,
    indexes: Indexes,
    has_sketched: bool,
    job_folder: PathBuf,
    findings: Findings,
}

/// What has woken the supervisor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wake {
    Mounts,
    Files,
    /// A call is about to give the job input, or to end, and what the host did before it must count.
    Call,
    /// Any other thing, so that a timer may be due.
    Other,
}

impl<'a> Guards<'a> {
    pub fn new(session: &'a Session, layout: &'a Layout) -> Self {
        Self {
            session,
            layout,
            copies: ConfigCopy::all(layout),
            lapses: Lapses::new(session, layout),
            home: HomeNews::default(),
            repositories: Repositories::default(),
            obeyed: Obeyed::new(),
            looks: None,
            indexes: Indexes::new(),
            has_sketched: false,
            job_folder: PathBuf::new(),
            findings: Findings::default(),
        }
    }

    /// Takes in what the host has changed since the last job. After an error no command may start.
    pub fn catch_up(&mut self, sandbox: &Sandbox) -> io::Result<()> {
        if let Some(inside) = sandbox.inside() {
            self.lapses.catch_up(inside)?;
            self.copies.iter_mut().try_for_each(|copy| copy.fill(inside))?;
        }
        if !self.looks.as_ref().is_some_and(Looks::hold) {
            self.survey();
        }
        Ok(())
    }

    /// Just before the command starts. A job that `is_lasting` outlives its call.
    pub fn begin(&mut self, job_folder: &Path, is_lasting: bool) {
        (self.findings, self.job_folder) = (Findings::default(), job_folder.into());
        self.lapses.begin(is_lasting);
    }

    /// Returns what was there before.
    fn survey(&mut self) -> (Repositories, Obeyed) {
        let mut looks = Looks::default();
        let repositories =
            Repositories::survey(self.layout, &self.repositories, &mut looks, &mut self.indexes);
        created::look(self.layout, &mut looks);
        let obeyed = obeyed::survey(self.layout, &repositories.checkouts, &mut looks);
        self.looks = Some(looks);
        (std::mem::replace(&mut self.repositories, repositories), std::mem::replace(&mut self.obeyed, obeyed))
    }

    pub fn watch<'poll, Tag: Copy>(
        &'poll self,
        sandbox: &'poll Sandbox,
        poll: &mut Poll<'poll, Tag>,
        tag: fn(Wake) -> Tag,
    ) {
        if let Some(inside) = sandbox.inside() {
            self.lapses.watch(inside, poll, [Wake::Mounts, Wake::Files].map(tag));
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.lapses.next_timer()
    }

    /// Returns false if a guard is away for good. The job must then be stopped.
    #[must_use]
    pub fn attend(&mut self, sandbox: &Sandbox, wake: Wake) -> bool {
        let has_work = match wake {
            Wake::Call => {
                sandbox.inside().is_some_and(|inside| self.lapses.has_news(inside))
                    | self.lapses.on_events(sandbox, wake == Wake::Call)
            }
            Wake::Mounts => true,
            Wake::Files => self.lapses.on_events(sandbox, wake == Wake::Call),
            Wake::Other => self.lapses.on_timer(),
        };
        let Some(inside) = sandbox.inside().filter(|_| has_work) else { return true };
        let mended = self.lapses.mend(sandbox, inside, &self.job_folder, &mut self.findings);
        self.copies.iter_mut().for_each(|copy| copy.follow_host(inside));
        let note = |error: &io::Error| {
            self.findings.note(format!(
                "The job was stopped: the host replaced a guarded file, and its guard could not be put back ({error})."
            ))
        };
        mended.inspect_err(note).is_ok()
    }

    /// At the end of each call. Only beside a job that `is_awaited` is a client's new setting likely to be the job's.
    pub fn review(&mut self, sandbox: &Sandbox, is_awaited: bool) {
        let (session, layout) = (self.session, self.layout);
        if let Some(inside) = sandbox.inside() {
            self.copies.iter_mut().for_each(|copy| copy.review(session, layout, inside, &mut self.findings));
            self.has_sketched |= sketches::review(layout, inside, &mut self.findings);
            self.lapses.review_grants(&mut self.findings);
            self.home.review(session, layout, &mut self.findings);
        }
        if !self.looks.as_ref().is_some_and(Looks::hold) {
            self.review_workspace(is_awaited);
        }
    }

    /// All that has been found during this job.
    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    /// After a file tool has written to a fork, whose files only a supervisor finds at their paths.
    pub fn review_write(&mut self) -> Vec<String> {
        self.findings = Findings::default();
        self.disarm();
        std::mem::take(&mut self.findings).notes
    }

    /// Returns what the host obeyed before.
    fn disarm(&mut self) -> Obeyed {
        let (before, obeyed_before) = self.survey();
        for _ in 0..MAX_ROUNDS {
            if !git::disarm(self.session, self.layout, [&before, &self.repositories], &mut self.findings) {
                break;
            }
            self.survey();
        }
        obeyed_before
    }

    fn review_workspace(&mut self, is_awaited: bool) {
        let layout = self.layout;
        if is_awaited {
            created::disarm(layout).into_iter().for_each(|note| self.findings.note(note));
        }
        let obeyed_before = self.disarm();
        let notes = [created::report(layout), obeyed::changes(layout, &obeyed_before, &self.obeyed)];
        notes.into_iter().flatten().for_each(|note| self.findings.note(note));
        if self.looks.as_ref().is_some_and(|looks| looks.is_cut_short) {
            self.findings.note(
                "The workspace has too many repositories, hooks or client settings to check. Whether this job has \
                 planted something that the host obeys is UNKNOWN."
                    .into(),
            );
        }
    }

    /// Call it once the job is over. Returns whether the sandbox is again as it was built.
    pub fn end(&mut self, sandbox: &Sandbox) -> bool {
        self.lapses.end();
        !(self.has_sketched || self.lapses.has_lapsed)
            && sandbox.inside().is_none_or(|inside| ConfigCopy::are_untouched(&self.copies, inside))
    }
}
