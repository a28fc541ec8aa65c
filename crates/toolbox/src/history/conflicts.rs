//! Says why an undo cannot be made, and which changes stand in its way.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_changes::{Conflict, Header};
use stockade_files::View;
use stockade_journal::{ChangeLog, Session};

use super::selection::Selected;

const SHOWN: usize = 10;
/// Of each session's latest changes.
const SEARCHED: usize = 2000;

/// `can_rewind` says that taking back all later changes as well would succeed.
pub(crate) fn explain_conflicts(
    session: &Session,
    view: &View,
    selected: &Selected,
    conflicts: &[(PathBuf, Conflict)],
    can_rewind: bool,
) -> String {
    let mut all: Vec<String> =
        conflicts.iter().take(SHOWN).map(|(path, what)| format!("{:.200} {what}", view.show(path))).collect();
    all.extend(conflicts.get(SHOWN).map(|_| format!("{} more", conflicts.len() - SHOWN)));
    let paths: BTreeSet<&Path> = conflicts.iter().map(|(path, _)| &**path).collect();
    let own = later_changes(session, &paths, |header| header.change_id > *selected.ids.end());

    // What cannot be read is only missing from the advice.
    let others =
        session.siblings().unwrap_or_default().into_iter().filter(|(name, _)| name != session.name());
    let since = selected.span.unix_ms.map_or(0, |[first, _]| first);
    let others = others.filter_map(|(name, _)| {
        let other = session.sibling(&name).ok().filter(|other| other.overlays == session.overlays)?;
        let ids = later_changes(&other, &paths, |header| header.unix_ms >= since);
        (!ids.is_empty()).then(|| format!("{} of the session {name}", listed(&ids)))
    });
    let in_the_way: Vec<String> =
        (!own.is_empty()).then(|| listed(&own)).into_iter().chain(others.take(SHOWN)).collect();

    let (before, ids) = (selected.ids.start() - 1, selected.argument());
    let command = session.command();
    let by_hand = format!("see `{command} diff {ids}`, and edit by hand");
    let fix = match in_the_way.join("; ") {
        none if none.is_empty() => format!("No change in the history did that, so {by_hand}"),
        later if can_rewind => format!(
            "In the way: {later}. Undo the later ones first, or take back all after change {before} with to={before} (`{command} undo --to {before}`)"
        ),
        later => format!(
            "In the way: {later}. A rewind would not get past an edit that is outside this session's history, so {by_hand}"
        ),
    };
    format!("{selected} cannot be taken back, since {}. {fix}.", all.join("; "))
}

/// Those that touch one of the paths, or something in one or around one. Oldest first.
fn later_changes(session: &Session, paths: &BTreeSet<&Path>, is_later: impl Fn(&Header) -> bool) -> Vec<u64> {
    let later = ChangeLog::of(session)
        .headers()
        .into_iter()
        .flatten()
        .flatten()
        .take(SEARCHED)
        .take_while(|header| is_later(header));
    let is_related = |path: &Path| {
        path.ancestors().any(|folder| paths.contains(folder))
            || paths.range(path..).next().is_some_and(|below| below.starts_with(path))
    };
    let touches = |id: &u64| {
        ChangeLog::of(session)
            .read(*id)
            .is_ok_and(|change| change.entries.iter().any(|entry| is_related(&entry.path)))
    };
    let mut ids: Vec<u64> = later.map(|header| header.change_id).filter(touches).collect();
    ids.reverse();
    ids
}

fn listed(ids: &[u64]) -> String {
    let shown: Vec<String> = ids.iter().take(SHOWN).map(u64::to_string).collect();
    let more = ids.get(SHOWN).map(|_| format!(" and {} more", ids.len() - SHOWN)).unwrap_or_default();
    format!("change{} {}{more}", if ids.len() == 1 { "" } else { "s" }, shown.join(", "))
}
