//! Files of a project that are ordinary to change, and that a program on the host runs unasked. A change is named.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use stockade_api::name_some;
use stockade_clients::{Client, project_settings};
use stockade_sandbox::Layout;

use crate::findings::shown;
use crate::git::is_writable;
use crate::looks::{Looks, Signature};

/// Besides the agent clients' own.
const AT_TOP: &[&str] = &[
    ".devcontainer",
    ".envrc",
    ".husky",
    ".lefthook.yml",
    ".mise.toml",
    ".pre-commit-config.yaml",
    ".vscode",
    "lefthook.yml",
    "mise.toml",
];
/// Checkouts and packages that clients keep among their settings.
const SKIPPED: [&str; 2] = ["node_modules", "worktrees"];

fn names() -> impl Iterator<Item = &'static str> {
    Client::ALL.into_iter().flat_map(project_settings).chain(AT_TOP).copied()
}

pub(crate) type Obeyed = BTreeMap<PathBuf, Signature>;

/// Each worktree runs the hooks that it has checked out, and only those at the workspace's top are read-only.
pub(crate) fn survey(layout: &Layout, checkouts: &BTreeSet<PathBuf>, looks: &mut Looks) -> Obeyed {
    if layout.fork.are_in_image() {
        return Obeyed::new();
    }
    let top = &layout.workspace;
    let at_top = BTreeSet::from_iter(names()).into_iter().map(|name| (top, Path::new(name)));
    let hooks =
        checkouts.iter().flat_map(|top| layout.git.relative_hooks.iter().map(move |hooks| (top, hooks)));
    let mut pending: Vec<_> =
        at_top.chain(hooks).filter_map(|(top, within)| looks.find(top, within)).collect();
    let mut files = Obeyed::new();
    while let Some((path, found)) = pending.pop() {
        if !is_writable(layout, &path) || SKIPPED.iter().any(|name| path.ends_with(name)) {
            continue;
        }
        if found.kind.is_dir() {
            let inner = looks.names(&path).into_iter().map(|name| path.join(name));
            pending.extend(inner.filter_map(|path| looks.entry(&path).map(|found| (path, found))));
            continue;
        }
        // A program follows the link, so a change to its target counts too.
        let target =
            Some(&path).filter(|_| found.kind.is_symlink()).map(|link| stockade_links::resolve(link));
        let target =
            target.filter(|target| target.starts_with(top) && target != top && !path.starts_with(target));
        if files.insert(path, found).is_none() {
            pending.extend(target.and_then(|target| looks.entry(&target).map(|found| (target, found))));
        }
    }
    files
}

pub(crate) fn changes(layout: &Layout, before: &Obeyed, after: &Obeyed) -> Option<String> {
    let all: BTreeSet<&PathBuf> = before.keys().chain(after.keys()).collect();
    let changed = all.into_iter().filter(|path| before.get(*path) != after.get(*path));
    note(changed.map(|path| shown(layout, path)).collect())
}

/// Those that exist now, with what their links lead to.
pub fn files(layout: &Layout) -> BTreeSet<PathBuf> {
    survey(layout, &[layout.workspace.clone()].into(), &mut Looks::default()).into_keys().collect()
}

/// For a write that is no job's.
pub fn note_on(layout: &Layout, files: &[PathBuf]) -> Option<String> {
    let is_obeyed = |file: &&PathBuf| {
        let path = file.strip_prefix(&layout.workspace).unwrap_or(file);
        let is_hook = layout
            .git
            .relative_hooks
            .iter()
            .any(|hooks| path.parent().is_some_and(|folder| folder.ends_with(hooks)));
        is_hook
            || names().any(|name| path.starts_with(name))
                && !path.iter().any(|part| SKIPPED.iter().any(|name| part == *name))
    };
    note(files.iter().filter(is_obeyed).map(|file| shown(layout, file)).collect())
}

fn note(paths: Vec<String>) -> Option<String> {
    (!paths.is_empty()).then(|| {
        format!(
            "Changed, and obeyed on the host, outside the sandbox, by an agent client, an editor, the shell or git's \
             hooks: {}. Have the user review it.",
            name_some(&paths)
        )
    })
}
