//! A file tool's write is no job, and can plant the same things.

use std::path::PathBuf;

use stockade_journal::Session;
use stockade_sandbox::Layout;

use crate::findings::Findings;
use crate::git::{self, Indexes, Repositories, may_matter};
use crate::looks::Looks;
use crate::obeyed;

/// Runs `write`, which changes these files. Also returns the notes for its result.
pub fn guard_write<T>(
    session: &Session,
    layout: Option<&Layout>,
    files: &[PathBuf],
    write: impl FnOnce() -> T,
) -> (T, Vec<String>) {
    let Some(layout) = layout else { return (write(), Vec::new()) };
    let (mut findings, mut indexes) = (Findings::default(), Indexes::new());
    let mut survey = |earlier: &_| Repositories::survey(layout, earlier, &mut Looks::default(), &mut indexes);
    let before = files.iter().any(|path| may_matter(path)).then(|| survey(&Repositories::default()));
    let written = write();
    if let Some(before) = before {
        git::disarm(session, layout, [&before, &survey(&before)], &mut findings);
    }
    obeyed::note_on(layout, files).into_iter().for_each(|note| findings.note(note));
    (written, findings.notes)
}
