//! A file tool's write is no job, and can plant the same things.

use std::path::PathBuf;

use stockade_journal::Session;
use stockade_sandbox::Layout;

use crate::findings::Findings;
use crate::git::{self, Indexes, Repositories, may_matter};
use crate::looks::Looks;
use crate::obeyed;

/// Runs `write`, which changes these files. Also returns the notes for its result. In a fork, `ask_supervisor`
/// gets those of [`crate::Guards::review_write`].
pub fn guard_write<T>(
    session: &Session,
    layout: Option<&Layout>,
    files: &[PathBuf],
    ask_supervisor: Option<impl FnOnce() -> Vec<String>>,
    write: impl FnOnce() -> T,
) -> (T, Vec<String>) {
    let Some(layout) = layout else { return (write(), Vec::new()) };
    let (mut findings, mut indexes) = (Findings::default(), Indexes::new());
    let mut survey = |earlier: &_| Repositories::survey(layout, earlier, &mut Looks::default(), &mut indexes);
    let matters = files.iter().any(|path| may_matter(path));
    let before = (matters && ask_supervisor.is_none()).then(|| survey(&Repositories::default()));
    let written = write();
    if let Some(before) = before {
        git::disarm(session, layout, [&before, &survey(&before)], &mut findings);
    }
    let from_supervisor = ask_supervisor.filter(|_| matters).into_iter().flat_map(|ask| ask());
    from_supervisor.chain(obeyed::note_on(layout, files)).for_each(|note| findings.note(note));
    (written, findings.notes)
}
