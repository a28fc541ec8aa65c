//! As much of git's configuration format as is needed to find the files that it points to.

use std::path::{Path, PathBuf};

use stockade_policy::expand;

use super::Reader;

/// Bounds the work that a circle of includes can make.
const MAX_FILES: usize = 32;

#[derive(Debug, Default)]
pub(super) struct GitConfig {
    /// Each `section.key` in lower case, without its subsection, and its value.
    settings: Vec<(String, String)>,
    /// Conditional ones too, and whether or not they exist.
    pub included: Vec<PathBuf>,
}

impl GitConfig {
    pub fn read(reader: &Reader, files: impl IntoIterator<Item = PathBuf>, home: Option<&Path>) -> Self {
        let (mut config, mut pending) = (Self::default(), Vec::from_iter(files));
        for _ in 0..MAX_FILES {
            let Some(file) = pending.pop() else { break };
            for (key, value) in settings(&reader.text(&file).unwrap_or_default()) {
                if matches!(&*key, "include.path" | "includeif.path") {
                    let included = file.parent().and_then(|folder| expand(Path::new(&value), folder, home));
                    pending.extend(included.clone());
                    config.included.extend(included);
                }
                config.settings.push((key, value));
            }
        }
        config
    }

    pub fn values<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        self.settings.iter().filter(move |(key, _)| key == wanted).map(|(_, value)| &**value)
    }
}

fn settings(text: &str) -> Vec<(String, String)> {
    let (mut section, mut found) = (String::new(), Vec::new());
    for mut line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            section = header.split([' ', '\t', '.']).next().unwrap_or_default().to_ascii_lowercase();
            line = rest;
        }
        if let Some((key, value)) = line.split_once('=') {
            found.push((format!("{section}.{}", key.trim().to_ascii_lowercase()), unquote(value)));
        }
    }
    found
}

fn unquote(value: &str) -> String {
    let (mut plain, mut is_quoted, mut characters) = (String::new(), false, value.chars());
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => break,
            '\\' => plain.extend(characters.next()),
            _ => plain.push(character),
        }
    }
    plain.trim().into()
}
