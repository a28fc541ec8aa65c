//! Git's configuration files, read to find the files that they point to.
//!
//! Includes are followed here and not by `gix-config`: each must go through the [`Host`], and a conditional one
//! counts whether or not its condition holds now.

use std::path::{Path, PathBuf};

use stockade_policy::expand;

use crate::host::Host;

/// Bounds the work that the includes of one file can make.
const MAX_FILES: usize = 32;

#[derive(Debug, Default)]
pub(super) struct GitConfig {
    /// Each `section.key` in lower case, without its subsection, and its value. Later ones win.
    settings: Vec<(String, String)>,
    /// Conditional ones too, and whether or not they exist.
    pub included: Vec<PathBuf>,
}

impl GitConfig {
    /// `files` are in the order in which git reads them.
    pub fn read(host: &Host, files: impl IntoIterator<Item = PathBuf>, home: Option<&Path>) -> Self {
        let mut config = Self::default();
        for file in files {
            config.add(host, &file, home, &mut Vec::new());
        }
        config
    }

    pub fn values<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> + Clone {
        self.settings.iter().filter(move |(key, _)| key == wanted).map(|(_, value)| &**value)
    }

    fn add(&mut self, host: &Host, file: &Path, home: Option<&Path>, read: &mut Vec<PathBuf>) {
        if read.len() >= MAX_FILES || read.iter().any(|earlier| earlier == file) {
            return;
        }
        read.push(file.into());
        for (key, value) in host.bytes(file).map(settings).unwrap_or_default() {
            if !matches!(&*key, "include.path" | "includeif.path") {
                self.settings.push((key, value));
            } else if let Some(included) =
                file.parent().and_then(|folder| expand(Path::new(&value), folder, home))
            {
                self.add(host, &included, home, read);
                self.included.push(included);
            }
        }
    }
}

fn settings(text: Vec<u8>) -> Vec<(String, String)> {
    let settings = stockade_git::read_past_errors(text).into_iter();
    let named = settings.filter_map(|(key, value)| Some((format!("{}.{}", key.section, key.name), value?)));
    named.filter(|(_, value)| !value.is_empty()).collect()
}

#[test]
fn values_are_read_as_git_reads_them_and_past_a_bad_line() {
    let text =
        "\u{feff}[Core]\nhooksPath = \"a ;b\" # ours\n!\n[includeIf \"gitdir:x]\"] path = lo\\\nng\nflag\n";
    let expected = [("core.hookspath", "a ;b"), ("includeif.path", "long")];
    assert_eq!(settings(text.into()), expected.map(|(key, value)| (key.into(), value.into())));
    let ruined = format!("[core]\nhooksPath = a\n{}", "!\n".repeat(100));
    assert_eq!(settings(ruined.into()), [("core.hookspath".into(), "a".into())]);
}
