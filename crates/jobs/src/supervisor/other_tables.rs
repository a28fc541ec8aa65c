//! Tells a command that some of its session's processes are out of its sight.
//!
//! A job that outlives its call holds a shared lock on a file that is named after its process table.

use std::fs::File;
use std::io;

use rustix::fs::OFlags;

use super::setting::Setting;

const FOLDER: &str = "tables";
const NOTE: &str = "Some of this session's jobs started with other secrets or permissions, so this command could not \
    see or signal their processes. list_commands shows those jobs, and stop_command ends them.";

/// For as long as the result is kept, commands in other tables are told of this job.
pub(super) fn announce(setting: Setting<'_>) -> io::Result<Option<File>> {
    let lock = || {
        let folder = setting.session.dir.open_or_create(FOLDER)?;
        let file = folder.file(&setting.spec.table, OFlags::RDONLY | OFlags::CREATE)?;
        file.lock_shared().map(|()| file)
    };
    setting.spec.uses_namespaces().then(lock).transpose()
}

pub(super) fn note(setting: Setting<'_>) -> Option<String> {
    let folder = setting.spec.uses_namespaces().then(|| setting.session.dir.open(FOLDER).ok())??;
    let has_jobs =
        |table: &String| folder.file(table, OFlags::RDONLY).is_ok_and(|file| file.try_lock().is_err());
    let tables = folder.names().ok()?;
    tables.iter().filter(|table| **table != setting.spec.table).any(has_jobs).then(|| NOTE.into())
}
