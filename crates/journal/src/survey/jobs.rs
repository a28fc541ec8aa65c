//! Which jobs a session has, and which of them live, kept up to date without reading the finished ones again.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::stamp::Stamp;
use crate::disk::dir::{Dir, found};
use crate::jobs::folder::{JobFolder, LOCK};
use crate::jobs::listing::job_ids;
use crate::jobs::record::{Record, Status};

#[derive(Debug, Clone, Default)]
pub struct JobIndex {
    pub stamp: Stamp,
    /// In ascending order.
    pub ids: Arc<[u64]>,
    /// One whose command has ended may have left processes running.
    pub live: BTreeMap<u64, Status>,
    /// The newest job, if its record can be read.
    pub latest: Option<(u64, Record)>,
}

impl JobIndex {
    /// `folder` holds the session's jobs.
    pub(super) fn refresh(&mut self, folder: &Path) -> io::Result<()> {
        let stamp = Stamp::of(folder);
        if stamp.confirms(&self.stamp) && self.live.is_empty() {
            return Ok(());
        }
        if stamp.identity != self.stamp.identity {
            *self = Self::default();
        }
        let Some(jobs) = found(Dir::existing(folder))? else { return Ok(()) };
        let ids = if stamp.confirms(&self.stamp) { Arc::clone(&self.ids) } else { job_ids(&jobs)?.into() };
        let record = |id: u64| {
            let folder = found(jobs.open(&id.to_string()))?.map(|dir| JobFolder { id, dir });
            io::Result::Ok(folder.and_then(|folder| Some((id, folder.record().ok()??))))
        };
        // Ids only grow, and a job that has ended in good order has no lock file.
        let new = &ids[ids.partition_point(|id| Some(id) <= self.ids.last())..];
        let may_live = new.iter().filter(|id| !jobs.lacks(&format!("{id}/{LOCK}"))).chain(self.live.keys());
        let mut live = BTreeMap::new();
        for &id in may_live {
            live.extend(
                record(id)?.filter(|(_, record)| record.is_live()).map(|(id, record)| (id, record.status())),
            );
        }
        let latest = ids.last().map(|&id| record(id)).transpose()?.flatten();
        *self = Self { stamp, ids, live, latest };
        Ok(())
    }
}
