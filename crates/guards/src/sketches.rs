//! Folders of hooks that a job may write, to no effect on the host. Writing what is there already is no denial.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use stockade_disk as disk;
use stockade_sandbox::{Access, Inside, Layout};

use crate::files;
use crate::findings::{Findings, shown};

/// Returns whether the job has written to any.
pub(crate) fn review(layout: &Layout, inside: &Inside, findings: &mut Findings) -> bool {
    let mut is_written = false;
    for (folder, _) in layout.rules.iter().filter(|(_, access)| **access == Access::Sketch) {
        let upper = Inside::sketch(folder);
        let written = inside.open(&upper, OFlags::DIRECTORY).and_then(disk::list);
        let written: Vec<PathBuf> = written.into_iter().flatten().map(|(name, _)| name).collect();
        is_written |= !written.is_empty();
        if let Some(name) = written
            .iter()
            .find(|name| !is_same(inside, &upper.join(name), &folder.join(name)).unwrap_or(false))
        {
            findings.note(format!(
                "Git on the host runs the hooks in {}, so the change to {} there lasts only for this job.",
                shown(layout, folder),
                name.display()
            ));
            findings.deny(folder);
        }
    }
    is_written
}

fn is_same(inside: &Inside, written: &Path, on_host: &Path) -> io::Result<bool> {
    let state =
        |file: std::fs::File| io::Result::Ok((file.metadata()?.mode() & 0o100, files::read_whole(&file)?));
    Ok(state(inside.open(written, OFlags::RDONLY)?)? == state(files::open(on_host, OFlags::RDONLY)?)?)
}
