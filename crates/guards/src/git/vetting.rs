//! Sorts the changes to a config into the harmless and the rest, with what only the host's files can tell.

use std::io;
use std::path::Path;

use stockade_api::name_some;
use stockade_git::{BadConfig, Change, Settings, Vetting, is_destination};
use stockade_journal::Session;
use stockade_journal::remotes::{self, ChangedRemote};
use stockade_links::LastLink;
use stockade_sandbox::{Access, Layout};

#[derive(Default)]
pub(crate) struct Vetted {
    pub harmless: Vec<Change>,
    pub others: Vec<Change>,
}

impl Vetted {
    pub fn other_keys(&self) -> String {
        name_some(
            &self.others.iter().map(|change| format!("{:.80}", change.key.to_string())).collect::<Vec<_>>(),
        )
    }

    /// Without the changes that are not harmless.
    pub fn take_back(&self, text: &[u8]) -> Result<Vec<u8>, BadConfig> {
        stockade_git::edit(text, &self.others.iter().map(Change::reversed).collect::<Vec<_>>())
    }
}

/// `top` is where git takes a relative path from.
pub(crate) fn vet(
    layout: &Layout,
    config: &Path,
    top: &Path,
    [before, after]: [&[u8]; 2],
) -> Result<Vetted, BadConfig> {
    let (before, after) = (Settings::parse(before)?, Settings::parse(after)?);
    let is_own_checkout =
        |path: &str| stockade_links::resolve(&config.with_file_name(path)).starts_with(&layout.workspace);
    let is_guarded = layout.git.owner_of(config).is_some();
    let judge = |result: &Settings, changes: Vec<Change>| {
        let vetting = Vetting {
            result,
            is_hosts_repository: &|path| is_hosts_repository(layout, &top.join(path)),
            is_own_checkout: (!is_guarded).then_some(&is_own_checkout),
        };
        changes.into_iter().partition::<Vec<_>, _>(|change| vetting.is_harmless(change))
    };
    let (harmless, mut others) = judge(&after, before.changes_to(&after));
    // Renaming a remote adds and removes keys. Applying only the removals would lose it.
    let is_part = |change: &Change| {
        others.iter().any(|other| {
            other.key.section == change.key.section
                && other.key.subsection.is_some()
                && (change.after.is_empty() || other.key.subsection == change.key.subsection)
        })
    };
    let (parts, harmless): (Vec<_>, Vec<_>) = harmless.into_iter().partition(is_part);
    others.extend(parts);
    // A branch may track a remote that has just been refused.
    let mut result = before;
    harmless.iter().for_each(|change| result.apply(change));
    let (harmless, more) = judge(&result, harmless);
    others.extend(more);
    Ok(Vetted { harmless, others })
}

/// Git also tries the path with `.git` added.
fn is_hosts_repository(layout: &Layout, path: &Path) -> bool {
    let is_commands = |folder: &Path| {
        *layout.access(folder) == Access::Write
            || layout.sealed.iter().any(|sealed| folder.starts_with(sealed))
    };
    let mut is_on_hosts_way = !path.starts_with("/proc");
    let followed = stockade_links::follow(path, LastLink::Follow, |step| {
        let is_workspace = layout.workspace.starts_with(step);
        is_on_hosts_way &= is_workspace
            || layout.granted.iter().any(|granted| granted == step)
            || !step.parent().is_some_and(is_commands);
        stockade_links::on_host(step)
    });
    let is_guarded = |real: &Path| {
        layout
            .git
            .repositories
            .iter()
            .any(|known| known.git_dir == real || known.git_dir == real.join(".git"))
    };
    followed.is_some_and(|followed| {
        let real = &followed.path;
        !real.starts_with("/proc")
            && (is_on_hosts_way && !is_commands(real)
                || is_guarded(real) && !real.starts_with(&layout.workspace))
    })
}

/// So that a rule does not let a push follow them before a person has seen them.
pub(crate) fn note_destinations(
    session: &Session,
    layout: &Layout,
    config: &Path,
    changes: &[Change],
) -> io::Result<()> {
    let tracks_another_name = |Change { key, after, .. }: &Change| {
        let own = key.subsection.as_ref().map(|branch| format!("refs/heads/{branch}"));
        (&*key.section, &*key.name) == ("branch", "merge") && after.iter().any(|tracked| *tracked != own)
    };
    let counts = |change: &&Change| {
        is_destination(&change.key) || layout.git.pushes_upstream && tracks_another_name(change)
    };
    let changed = changes.iter().filter(counts).map(|change| ChangedRemote {
        config: config.into(),
        key: change.key.to_string(),
        before: change.before.iter().flatten().cloned().collect(),
        after: change.after.iter().flatten().cloned().collect(),
    });
    remotes::note(session, changed.collect())
}
