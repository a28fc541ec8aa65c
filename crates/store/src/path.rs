//! Names in the store.

use std::fmt;

use serde::{Deserialize, Serialize};
use stockade_policy::Refusal;

const MAX_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 64;
/// Starts the name of a file that a pull is still writing.
pub(crate) const DRAFT: &str = ".stockade-pull-";

/// Whether a name needs no escaping, in a path or a URL.
pub(crate) fn is_plain(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Safe to join to a folder. An index is checked too, since other machines write it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct StorePath(String);

impl StorePath {
    pub fn new(text: &str) -> Result<Self, Refusal> {
        text.to_owned().try_into()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Outermost first.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('/').map(|(end, _)| &self.0[..end])
    }
}

impl TryFrom<String> for StorePath {
    type Error = Refusal;

    fn try_from(text: String) -> Result<Self, Refusal> {
        let has = |is_bad: fn(&str) -> bool| text.split('/').any(is_bad);
        let fault = match text.as_bytes() {
            [] => "it is empty",
            [b'/', ..] => "it has a leading slash",
            [letter, b':', ..] if letter.is_ascii_alphabetic() => "it starts with a drive letter",
            _ if text.contains(char::is_control) => "it holds a control character",
            _ if text.split(['/', '\\']).any(|name| name == "..") => "it holds `..`",
            _ if text.contains('\\') => "it holds a backslash",
            _ if has(|name| name.is_empty() || name == ".") => "it has an empty or `.` part",
            _ if has(|name| name.eq_ignore_ascii_case(".git")) => "git would obey what is pulled into `.git`",
            _ if has(|name| name.starts_with(DRAFT)) => "that name is reserved",
            _ if text.len() > MAX_BYTES || has(|name| name.len() > MAX_NAME_BYTES) => {
                "it is over 1,024 bytes long, or has a part of over 255"
            }
            _ if text.split('/').count() > MAX_DEPTH => "it is over 64 folders deep",
            _ => return Ok(Self(text)),
        };
        let shown: String = text.chars().take(200).collect();
        Err(Refusal::invalid(format!(
            "{shown:?} cannot be a path in the store: {fault}. Use one such as reports/june.csv."
        )))
    }
}

impl std::borrow::Borrow<str> for StorePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for StorePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
