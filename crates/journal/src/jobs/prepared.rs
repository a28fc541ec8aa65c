//! A job's folder, made before there is a job. Giving it its record and its id then takes a write and a rename.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixListener;

use rustix::fs::{FlockOperation, OFlags};
use rustix::net::SocketFlags;
use stockade_disk::boot_id;

use crate::disk::dir::{Dir, found};
use crate::jobs::folder::{CONTROL_SOCKET, JobFolder, LOCK, RECORD, RETURNED};
use crate::jobs::new_job::{NewJob, NextRecord};
use crate::jobs::record::Record;
use crate::layout::JOBS;
use crate::session::Session;

const DRAFTS: &str = "drafts";

#[derive(Debug)]
pub struct PreparedJob {
    pub lock: File,
    listener: UnixListener,
    record: File,
    reserve: NextRecord,
    draft: DraftFolder,
}

/// Removes the folder unless it has become a job's.
#[derive(Debug)]
struct DraftFolder {
    /// From the session's folder.
    name: String,
    dir: Option<Dir>,
}

impl PreparedJob {
    pub fn new(session: &Session) -> io::Result<Self> {
        let name = format!("{:x}", getrandom::u64().map_err(io::Error::other)?);
        // Until it has its lock, a sweep would take it for one that was left behind.
        let drafts = session.dir.open_or_create(DRAFTS)?.into_locked(FlockOperation::LockShared)?;
        let mut draft = DraftFolder { dir: Some(drafts.create(&name)?), name: format!("{DRAFTS}/{name}") };
        let dir = draft.dir.as_mut().ok_or(io::ErrorKind::NotFound)?;
        // Read-only, because the sandbox's init holds a copy.
        let lock = dir.new_file(LOCK, OFlags::RDONLY)?;
        rustix::fs::flock(&lock, FlockOperation::LockExclusive)?;
        let listener = dir.listen_with(CONTROL_SOCKET, SocketFlags::NONBLOCK)?;
        let create = |name| dir.new_file(name, OFlags::WRONLY);
        let record = create(RECORD)?;
        create(RETURNED)?;
        // It is read once, and admission then finds it at hand.
        boot_id()?;
        Ok(Self { reserve: NextRecord::new(dir, 0)?, lock, listener, record, draft })
    }

    /// Removes the folders of supervisors that were killed.
    pub fn remove_abandoned(session: &Session) {
        let Ok(drafts) = session.dir.open(DRAFTS).and_then(|drafts| drafts.lock()) else { return };
        for dir in drafts.names().unwrap_or_default().iter().flat_map(|name| drafts.open(name)) {
            session.or_log("remove a draft", remove_unless_locked(dir));
        }
    }

    pub fn exists(&self) -> bool {
        self.record.metadata().is_ok_and(|record| record.nlink() > 0)
    }

    pub(crate) fn into_job(self, session: &Dir, id: u64, record: &Record) -> io::Result<NewJob> {
        let Self { lock, listener, record: file, mut reserve, mut draft } = self;
        let json = serde_json::to_vec(record)?;
        session.at(&draft.name, file.write_all_at(&json, 0).and_then(|()| reserve.fit(json.len())))?;
        let path = session.move_folder(&draft.name, &format!("{JOBS}/{id}"))?;
        let dir = draft.dir.take().ok_or(io::ErrorKind::NotFound)?.now_at(path);
        Ok(NewJob::new(JobFolder { id, dir }, lock, listener, (file, reserve)))
    }
}

/// By its path alone: since it was opened, it may have become a job's folder, and that job may have ended.
fn remove_unless_locked(dir: Dir) -> io::Result<()> {
    let draft = JobFolder { id: 0, dir };
    if draft.may_be_locked() { Ok(()) } else { found(std::fs::remove_dir_all(draft.dir.path())).map(drop) }
}

impl Drop for DraftFolder {
    fn drop(&mut self) {
        if let Some(dir) = &self.dir {
            // What stays is left to the next sweep.
            let _ = std::fs::remove_dir_all(dir.path());
        }
    }
}

#[test]
fn a_sweep_spares_a_draft_that_has_become_a_finished_job_meanwhile() {
    let state = tempfile::tempdir().unwrap();
    let session = Session::open(state.path(), "/w".as_ref(), &"s".parse().unwrap()).unwrap();
    let [finished, abandoned] = ["finished", "abandoned"].map(|name| {
        let draft = session.dir.open_or_create(DRAFTS).unwrap().create(name).unwrap();
        draft.new_file(RECORD, OFlags::WRONLY).map(|_| draft).unwrap()
    });
    let job = session.dir.path().join("1");
    std::fs::rename(finished.path(), &job).unwrap();
    [finished, abandoned].into_iter().try_for_each(remove_unless_locked).unwrap();
    assert!(job.join(RECORD).exists());
    assert_eq!(session.dir.names_in(DRAFTS).unwrap(), [""; 0]);
}
