//! Decides whose a change is. The kernel does not say who wrote a file, so it goes by time.

use std::collections::BTreeSet;
use std::path::PathBuf;

use stockade_changes::{Findings, is_draft};

use super::{Caller, Role, Tracker};

impl Tracker {
    /// The union for all that are open, so that no call copies what another may not read.
    pub(super) fn hidden(&self) -> BTreeSet<PathBuf> {
        let accounts = self.callers.iter().filter_map(Caller::account);
        let accounts = accounts.chain(self.jobs.iter().map(|job| &job.account));
        accounts.flat_map(|account| &account.call.hidden).chain(&self.last_hidden).cloned().collect()
    }

    /// To the newest call that acts, else the newest that waits. With neither they are no call's, and are
    /// stored only if a job may have made them.
    pub(super) fn attribute(&mut self, mut findings: Findings) {
        for caller in &self.callers {
            if let Role::Writer(claimed) = &caller.role {
                findings.entries.retain(|entry| !claimed.contains(&entry.path) && !is_draft(&entry.path));
                findings.gaps.retain(|gap, _| {
                    claimed.range(gap.clone()..).next().is_none_or(|path| !path.starts_with(gap))
                });
            }
        }
        if findings.entries.is_empty() && findings.gaps.is_empty() {
            return;
        }
        let mut open: Vec<_> = self
            .callers
            .iter_mut()
            .filter_map(|caller| match &mut caller.role {
                Role::Call(account, since) => Some(((account.call.is_acting, *since), account)),
                _ => None,
            })
            .collect();
        open.sort_by_key(|(rank, _)| *rank);
        if let [.., (previous, _), (newest, _)] = open[..]
            && previous.0 == newest.0
            && !findings.entries.is_empty()
        {
            open.iter_mut()
                .filter(|(rank, _)| rank.0 == newest.0)
                .for_each(|(_, account)| account.note_overlap());
        }
        match (open.pop(), self.jobs.last_mut()) {
            (Some((_, account)), _) => account.credit(findings),
            (None, Some(job)) => {
                job.account.credit(findings);
                job.account.close(true, []);
            }
            (None, None) => {}
        }
    }
}
