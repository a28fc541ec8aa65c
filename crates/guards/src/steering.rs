//! What an earlier command has left that could steer a program which a rule allows.

use std::path::{Path, PathBuf};

use stockade_git::{Change, Settings, is_preference};
use stockade_journal::Session;
use stockade_journal::remotes::{self, ChangedRemote};
use stockade_sandbox::Layout;

use crate::files;
use crate::git::config_at;

const REACHING_OUT: [&str; 5] = ["fetch", "lfs", "ls-remote", "pull", "push"];
/// After any other option, a word may be that option's value and not the remote.
const FLAGS: [&str; 5] = ["--force", "--force-with-lease", "--quiet", "--set-upstream", "--tags"];
const SHORT_FLAGS: &str = "fnquv";

/// The changes that no person has seen, and that may decide where git goes with these `arguments`, in that `folder`.
pub fn changed_remotes(
    session: &Session,
    folder: Option<&Path>,
    arguments: &[&str],
) -> std::io::Result<Vec<ChangedRemote>> {
    let Some(verb) = arguments.iter().position(|word| REACHING_OUT.contains(word)) else {
        return Ok(Vec::new());
    };
    let (mut all, words) = (remotes::load(session)?, &arguments[verb + 1..]);
    let stays_there = verb == 0 && !words.iter().any(|word| word.starts_with("--recurse"));
    // The host's folders say nothing of which repository a fork has there.
    let own = folder.filter(|_| stays_there && !all.is_empty() && session.fork.is_none()).and_then(config_at);
    all.retain(|changed| {
        own.as_ref().is_none_or(|own| is_part_of(own, &changed.config)) && decides(session, changed, words)
    });
    Ok(all)
}

/// A worktree's own config lies below the repository's. So does a submodule's, which is another repository.
fn is_part_of(config: &Path, other: &Path) -> bool {
    other.parent() == config.parent() || other.starts_with(config.with_file_name("worktrees"))
}

fn decides(session: &Session, changed: &ChangedRemote, words: &[&str]) -> bool {
    let text = session.overlays.locate(&changed.config).and_then(|config| files::read(&config));
    let Some(settings) = text.ok().and_then(|text| Settings::parse(&text).ok()) else {
        return session.overlays.metadata(&changed.config).is_ok();
    };
    let values = |key: &str| -> Vec<&str> {
        let key = settings.keys().find(|known| known.to_string() == key);
        key.iter().flat_map(|key| settings.values(key)).flatten().map(|value| &**value).collect()
    };
    let is_short = |word: &str| {
        word.strip_prefix('-').is_some_and(|all| all.chars().all(|flag| SHORT_FLAGS.contains(flag)))
    };
    let first = words.iter().find(|word| !FLAGS.contains(word) && !is_short(word));
    let names_remote = first.is_some_and(|word| !values(&format!("remote.{word}.url")).is_empty());
    let (before, after) = (&changed.before, &changed.after);
    // Otherwise the user has changed it since.
    values(&changed.key) == *after
        && match changed
            .key
            .split_once('.')
            .and_then(|(section, rest)| Some((section, rest.rsplit_once('.')?)))
        {
            Some(("remote", (remote, _))) => !names_remote || words.contains(&remote),
            Some(("branch", (_, "merge"))) => true,
            // That is where a branch that tracks nothing goes too.
            Some(("branch", (_, "remote")))
                if before.iter().chain(after).all(|remote| remote == "origin") =>
            {
                false
            }
            _ => !names_remote,
        }
}

/// A file of the session's home that `program` is likely to obey, and that the host's home does not have like that.
pub fn sessions_settings(layout: &Layout, [home, config]: [&Path; 2], program: &str) -> Option<PathBuf> {
    let own = |path: &Path| {
        let mut copies = layout
            .sessions_copy(&stockade_links::resolve(path))
            .into_iter()
            .chain(layout.sessions_copy(path));
        copies.find(|copy| copy.symlink_metadata().is_ok() || copy.ancestors().any(Path::is_symlink))
    };
    if program != "git" {
        let in_home = ["rc", "/config", "/config.json", "/config.toml"]
            .map(|end| home.join(format!(".{program}{end}")));
        let in_config = ["", "rc"].map(|end| config.join(format!("{program}{end}")));
        return in_home.into_iter().chain(in_config).find(|path| own(path).is_some());
    }
    // A folder of hooks, or a file in another syntax, cannot be read as settings and so always counts.
    let steers = |path: &PathBuf| {
        own(path).is_some_and(|copy| {
            let hosts = Settings::parse(&std::fs::read(path).unwrap_or_default()).unwrap_or_default();
            let sessions = files::read(&copy).ok().and_then(|text| Settings::parse(&text).ok());
            let is_idle = |change: &Change| is_preference(&change.key) || change.key.section == "safe";
            sessions.is_none_or(|sessions| !hosts.changes_to(&sessions).iter().all(is_idle))
        })
    };
    let for_ssh = Some(home.join(".ssh/config")).filter(|path| own(path).is_some());
    layout.git.in_home.iter().map(PathBuf::from).find(steers).or(for_ssh)
}
