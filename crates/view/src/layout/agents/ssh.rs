//! What `ssh` and `ssh-keygen` need to work through an agent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::Glob;
use stockade_policy::{Agent, Refusal, expand};

use crate::layout::LayoutBuilder;

/// How many folders below `~/.ssh` are searched for public files.
const MAX_DEPTH: usize = 2;
const MAX_CONFIG_FILES: usize = 200;

impl LayoutBuilder<'_> {
    /// Returns the agent's socket.
    pub(super) fn add_ssh(&mut self) -> Result<Option<PathBuf>, Refusal> {
        let mut sockets = Vec::from_iter(self.path_in(Agent::Ssh.variable()));
        // `ssh` goes by the account's home, and git by `HOME`.
        let account_home = self.account_home().filter(|own| Some(&**own) != self.home);
        for (home, name) in [(self.home, "ssh"), (account_home.as_deref(), "account-ssh")] {
            let Some(home) = home else { continue };
            self.stand_in(&home.join(".ssh"), name)?;
            self.show_public_files(&home.join(".ssh"), MAX_DEPTH);
            sockets.extend(self.show_ssh_config(home));
        }
        let mut first = None;
        for socket in sockets {
            first = first.or(self.open_socket(Agent::Ssh, &socket)?);
        }
        Ok(first)
    }

    fn show_public_files(&mut self, folder: &Path, depth: usize) {
        for entry in self.host.entries(folder) {
            let name = entry.name.to_string_lossy();
            if entry.kind.is_dir() && depth > 0 {
                self.show_public_files(&folder.join(&entry.name), depth - 1);
            } else if name.ends_with(".pub") || name.starts_with("known_hosts") || name.contains("signers") {
                self.show_public(&folder.join(&entry.name));
            }
        }
    }

    /// Shows the config and the files that it names, for whatever host. Returns the agents that it names.
    fn show_ssh_config(&mut self, home: &Path) -> Vec<PathBuf> {
        let folder = home.join(".ssh");
        let (mut unread, mut seen, mut agents) = (vec![folder.join("config")], BTreeSet::new(), Vec::new());
        while let Some(file) = unread.pop().filter(|_| seen.len() < MAX_CONFIG_FILES) {
            // What a command could have written must open nothing.
            if !seen.insert(file.clone()) || self.is_changeable(&self.host.trace(&file)) {
                continue;
            }
            self.show_public(&file);
            for (keyword, value) in settings(&self.host.text(&file).unwrap_or_default()) {
                let value = value.strip_prefix("%d/").map_or(value.clone(), |rest| format!("~/{rest}"));
                let Some(path) = expand(Path::new(&value), &folder, Some(home)) else { continue };
                match &*keyword {
                    "include" => unread.extend(self.matching(&path)),
                    "identityagent" => agents.push(path),
                    "identityfile" => self.show_public(&path.with_added_extension("pub")),
                    "certificatefile" | "revokedhostkeys" | "userknownhostsfile" => self.show_public(&path),
                    _ => {}
                }
            }
        }
        agents
    }

    /// The paths that a pattern of the shell's stands for.
    fn matching(&self, pattern: &Path) -> Vec<PathBuf> {
        pattern.iter().fold(vec![PathBuf::new()], |folders, part| {
            let glob = part.to_str().filter(|part| part.contains(['*', '?', '[']));
            let Some(glob) = glob.and_then(|glob| Glob::new(glob).ok()).map(|glob| glob.compile_matcher())
            else {
                return folders.iter().map(|folder| folder.join(part)).collect();
            };
            let entries = |folder: &PathBuf| {
                let names = self.host.entries(folder).into_iter().map(|entry| entry.name);
                let names =
                    names.filter(|name| glob.is_match(name) && !name.as_encoded_bytes().starts_with(b"."));
                names.map(|name| folder.join(name)).collect::<Vec<_>>()
            };
            folders.iter().flat_map(entries).collect()
        })
    }
}

/// Each value of each line, with the line's keyword in lower case.
pub fn settings(config: &str) -> Vec<(String, String)> {
    let is_separator = |character: char| character.is_whitespace() || character == '=';
    let lines = config.lines().filter_map(|line| line.trim().split_once(is_separator));
    lines
        .flat_map(|(keyword, rest)| {
            let values = shlex::split(rest.trim_start_matches(is_separator)).unwrap_or_default();
            values.into_iter().map(|value| (keyword.to_ascii_lowercase(), value))
        })
        .collect()
}

#[test]
fn settings_are_read_as_ssh_writes_them() {
    let found = settings("  INCLUDE a \"b c\" # d\r\nIdentityAgent = ~/s\nInclude=e\nInclude \"open\nHost\n");
    let found: Vec<_> = found.iter().map(|(keyword, value)| format!("{keyword}:{value}")).collect();
    assert_eq!(found, ["include:a", "include:b c", "identityagent:~/s", "include:e"]);
}
