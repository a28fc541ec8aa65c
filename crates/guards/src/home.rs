//! Tells, once for each, what exists only in the session's home.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_api::name_some;
use stockade_journal::{Session, home};
use stockade_sandbox::{Access, Layout, Otherwise};

use crate::findings::Findings;
use crate::looks::Looks;

/// From the home. Many tools share each, so it is their entries that are named.
const SHARED: &[&str] = &[
    ".cargo",
    ".cargo/bin",
    ".config",
    ".local",
    ".local/bin",
    ".local/lib",
    ".local/share",
    ".local/share/uv",
    "go",
    "go/bin",
];
/// Logs, histories and the like, of which nobody needs to hear. A tool that uv installs shows in `.local/bin`.
const UNREMARKABLE: &[&str] = &[".local/share/uv/tools", ".local/state"];
const UNREMARKABLE_ENDS: &[&str] = &["-cache", "-cache-mutate", ".lock", "hst", "history", "viminfo", "hsts"];
const GAP: &str = "\0gap";

#[derive(Default)]
pub(crate) struct HomeNews(Option<Looks>);

impl HomeNews {
    pub fn review(&mut self, session: &Session, layout: &Layout, findings: &mut Findings) {
        if self.0.as_ref().is_some_and(Looks::hold) {
            return;
        }
        let mut looks = Looks::default();
        let mut subjects = BTreeSet::from_iter(layout.home.gap.as_ref().map(|_| GAP.to_owned()));
        let stores =
            layout.rules.iter().filter_map(|(path, access)| Some((path, changes_in(session, access)?)));
        for (top, upper) in stores {
            let shown_top = match layout.home.path.as_ref().and_then(|home| top.strip_prefix(home).ok()) {
                Some(within) => Path::new("~").join(within),
                None => top.clone(),
            };
            // An empty folder or file may be a mount point, which the sandbox has made.
            let is_mount_point = |place: &PathBuf| {
                let path = top.join(place);
                layout.rules.get(&path).is_some_and(|rule| *rule != Access::Hidden)
                    || matches!(layout.access(&path), Access::Private(_))
                        && layout.rules_below(&path).next().is_some()
            };
            let places = places(&upper, &mut looks).into_iter().filter(|place| !is_mount_point(place));
            subjects
                .extend(places.map(|place| format!("{:.100}", shown_top.join(place).display().to_string())));
        }
        self.0 = Some(looks);
        if subjects.is_empty() {
            return;
        }
        let mut new = session
            .or_log("note what the home has been told of", home::tell_once(session, subjects))
            .unwrap_or_default();
        if let Some(why) =
            layout.home.gap.as_ref().filter(|_| new.extract_if(.., |subject| subject == GAP).count() > 0)
        {
            findings.note(format!(
                "The home is read-only but for its package caches, since it cannot be copied on write: {why}"
            ));
        }
        if !new.is_empty() {
            findings.note(format!(
                "Changed only in this session's home, where its later commands see it and the host does not: {}. \
                 To change the host's, a command needs a write: permission.",
                name_some(&new)
            ));
        }
    }
}

/// Where the session keeps changes that are more than downloads.
fn changes_in(session: &Session, access: &Access) -> Option<PathBuf> {
    match access {
        Access::Overlay { store, otherwise } if *otherwise != Otherwise::StartEmpty => {
            Some(store.join("upper"))
        }
        Access::Private(folder) => Some(folder.clone()),
        _ => None,
    }
    .filter(|folder| home::is_store(session, folder))
}

fn places(upper: &Path, looks: &mut Looks) -> Vec<PathBuf> {
    let (mut places, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        for name in looks.names(&folder.iter().fold(upper.to_owned(), |path, name| path.join(name))) {
            let place = folder.join(&name);
            let is_listed = |list: &[&str]| list.iter().any(|listed| place == Path::new(listed));
            if is_listed(SHARED) {
                pending.push(place);
            } else if !is_listed(UNREMARKABLE)
                && !is_listed(&home::DOWNLOADS)
                && !UNREMARKABLE_ENDS.iter().any(|end| name.as_encoded_bytes().ends_with(end.as_bytes()))
            {
                places.push(place);
            }
        }
    }
    places
}
