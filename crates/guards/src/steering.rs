//! What an earlier command has left that could steer a program which a rule allows.

use std::path::{Path, PathBuf};

use stockade_git::{Settings, is_preference};
use stockade_journal::Session;
use stockade_journal::remotes::{self, ChangedRemote};
use stockade_sandbox::Layout;

use crate::files;

const REACHING_OUT: [&str; 5] = ["fetch", "lfs", "ls-remote", "pull", "push"];
const DEFAULT_REMOTE: &str = "origin";

/// The changes that no person has seen, and that decide where git goes when it is given these `arguments`.
pub fn changed_remotes(session: &Session, arguments: &[&str]) -> std::io::Result<Vec<ChangedRemote>> {
    let Some(verb) = arguments.iter().position(|word| REACHING_OUT.contains(word)) else {
        return Ok(Vec::new());
    };
    let words = &arguments[verb + 1..];
    let all = remotes::load(session)?;
    let configs = all
        .iter()
        .map(|changed| files::read(&changed.config).ok().and_then(|text| Settings::parse(&text).ok()));
    let counts = |(changed, settings): &(&ChangedRemote, Option<Settings>)| {
        let Some(settings) = settings else { return changed.config.exists() };
        let values = |key: &str| -> Vec<&str> {
            let key = settings.keys().find(|known| known.to_string() == key);
            key.iter().flat_map(|key| settings.values(key)).flatten().map(|value| &**value).collect()
        };
        let is_remote = |word: &str| !values(&format!("remote.{word}.url")).is_empty();
        // After an option, a word may be that option's value.
        let named = words
            .iter()
            .find(|word| !matches!(**word, "-u" | "--set-upstream" | "-f" | "--force" | "-q" | "--tags"));
        let named = named.filter(|word| is_remote(word));
        let is_default = |remote: &str| {
            let routes =
                settings.keys().filter(|key| matches!(&*key.name, "remote" | "pushremote" | "pushdefault"));
            remote == DEFAULT_REMOTE
                || words.contains(&"--all")
                || routes.flat_map(|key| settings.values(key)).flatten().any(|value| value == remote)
        };
        let remote = changed.key.strip_prefix("remote.").and_then(|rest| Some(rest.rsplit_once('.')?.0));
        let or_default = |route: &[String]| route.last().map_or(DEFAULT_REMOTE.into(), String::clone);
        // Otherwise the user has changed it since.
        values(&changed.key) == changed.after
            && match remote {
                Some(remote) => words.contains(&remote) || named.is_none() && is_default(remote),
                None => named.is_none() && or_default(&changed.before) != or_default(&changed.after),
            }
    };
    Ok(all.iter().zip(configs).filter(counts).map(|(changed, _)| changed.clone()).collect())
}

/// A file of the session's home that `program` is likely to obey, and that the host's home does not have like that.
pub fn sessions_settings(layout: &Layout, folders: [&Path; 2], program: &str) -> Option<PathBuf> {
    let [home, config] = folders;
    let own = |path: &Path| {
        let copy = layout
            .sessions_copy(&stockade_links::resolve(path))
            .into_iter()
            .chain(layout.sessions_copy(path));
        copy.into_iter()
            .find(|copy| copy.symlink_metadata().is_ok() || copy.ancestors().any(Path::is_symlink))
    };
    if program == "git" {
        let steers = |path: &PathBuf| {
            own(path).is_some_and(|copy| {
                let hosts = Settings::parse(&std::fs::read(path).unwrap_or_default()).unwrap_or_default();
                let sessions = files::read(&copy).ok().and_then(|text| Settings::parse(&text).ok());
                let is_idle = |change: &stockade_git::Change| {
                    is_preference(&change.key) || change.key.section == "safe"
                };
                sessions.is_none_or(|sessions| !hosts.changes_to(&sessions).iter().all(is_idle))
            })
        };
        let found = [home.join(".gitconfig"), config.join("git/config")].into_iter().find(steers);
        return found.or_else(|| Some(home.join(".ssh/config")).filter(|path| own(path).is_some()));
    }
    let in_home =
        ["rc", "/config", "/config.json", "/config.toml"].map(|end| home.join(format!(".{program}{end}")));
    let in_config = ["", "rc"].map(|end| config.join(format!("{program}{end}")));
    in_home.into_iter().chain(in_config).find(|path| own(path).is_some())
}
