//! Words, for the policy and for a person, what an earlier command has left that could steer a later one.

use std::path::{Path, PathBuf};

use stockade_guards::{changed_remotes, sessions_settings};
use stockade_journal::remotes::{self, ChangedRemote};
use stockade_journal::{Session, unusable};
use stockade_policy::Refusal;
use stockade_sandbox::Layout;

use super::{RootFiles, Toolbox};

/// What decides where `git` with these arguments goes.
pub(super) fn of_remotes(toolbox: &Toolbox, folder: Option<&Path>, arguments: &[&str]) -> Vec<String> {
    let changed =
        toolbox.session().and_then(|session| changed_remotes(&session, folder, arguments).map_err(unusable));
    changed.map_or_else(
        |refusal| vec![format!("it is not known whether a command has changed the remotes ({refusal})")],
        |all| all.iter().map(describe).collect(),
    )
}

pub(super) fn of_home(toolbox: &Toolbox, layout: &Layout, program: &str) -> Option<String> {
    let home = toolbox.home()?;
    let config = toolbox.variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let file = sessions_settings(layout, [home, &config.unwrap_or_else(|| home.join(".config"))], program)?;
    let shown = file.strip_prefix(home).map_or_else(|_| file.clone(), |within| Path::new("~").join(within));
    Some(format!(
        "a command has changed {} in this session's home, and `{program:.80}` obeys it",
        shown.display()
    ))
}

/// Commands are root there, so any library or setting of the program's can be theirs.
pub(super) fn of_image(files: Option<RootFiles>, program: &str) -> Option<String> {
    let changed = files.map_or(Some("/".into()), |files| files.some_change())?;
    Some(format!(
        "a command has changed this session's image, at {:.200} for one, and `{program:.80}` may obey that",
        changed.display().to_string()
    ))
}

fn describe(ChangedRemote { config, key, before, after }: &ChangedRemote) -> String {
    let shown = |values: &[String]| if values.is_empty() { "nothing".into() } else { values.join(" and ") };
    format!(
        "a command has changed git's {key} from {} to {}, in {}",
        shown(before),
        shown(after),
        config.display()
    )
}

/// For a request that a person has approved, having been shown these reasons.
pub(crate) fn accept_shown(session: &Session, shown: &[String]) {
    if !shown.is_empty() {
        let seen = |all: Vec<ChangedRemote>| {
            Vec::from_iter(all.into_iter().filter(|each| shown.contains(&describe(each))))
        };
        session.or_log(
            "accept a changed remote",
            remotes::load(session).and_then(|all| remotes::accept(session, &seen(all))),
        );
    }
}

/// Accepts all that commands have changed, and returns it in words.
pub fn trust_remotes(toolbox: &Toolbox) -> Result<Vec<String>, Refusal> {
    let session = toolbox.session()?;
    let all = remotes::load(&session).map_err(unusable)?;
    remotes::accept(&session, &all).map_err(unusable)?;
    Ok(all.iter().map(describe).collect())
}
