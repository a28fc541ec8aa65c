//! What the host says of the commands that start with certain words.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use stockade_shell::Command;

use crate::permission::Permission;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(deserialize_with = "prefix")]
    pub prefix: Vec<String>,
    #[serde(deserialize_with = "stockade_api::keyword::required")]
    pub decision: Decision,
    #[serde(default)]
    pub permissions: Vec<Permission>,
    /// A request for it may run outside the sandbox.
    #[serde(default)]
    pub escalate: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// It matches only a command that runs in this folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    /// A person saved it, for these words and no more.
    #[serde(skip)]
    pub is_exact: bool,
}

fn prefix<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let words = Vec::<String>::deserialize(deserializer)?;
    match words.first() {
        // It would never match, and a `deny` would then protect nothing.
        Some(program) if program.contains(char::is_whitespace) && !program.contains('/') => {
            Err(serde::de::Error::custom(r#"give `prefix` one word at a time, as in ["git", "push"]"#))
        }
        Some(program) if program == "git" && words.get(1).is_some_and(|word| word.starts_with('-')) => {
            Err(serde::de::Error::custom(
                "leave git's global options out of `prefix`: they are skipped when it is matched",
            ))
        }
        Some(program) if !program.is_empty() => Ok(words),
        _ => Err(serde::de::Error::custom("`prefix` must start with a program's name")),
    }
}

impl Rule {
    /// As they would be typed.
    pub fn words(&self) -> String {
        shlex::try_join(self.prefix.iter().map(String::as_str)).unwrap_or_default()
    }

    pub(crate) fn grants(&self) -> bool {
        self.escalate || !self.permissions.is_empty()
    }

    /// A rule that restricts knows its program in any folder. One that allows takes it as written.
    pub(super) fn matches(&self, command: &Command) -> bool {
        let Some(words) = command.words.get(..self.prefix.len()) else { return false };
        if self.folder.as_deref().is_some_and(|folder| command.folders.certain() != Some(folder)) {
            return false;
        }
        let mut pairs = words.iter().zip(&self.prefix);
        if self.decision == Decision::Allow {
            return pairs.all(|(word, wanted)| word.is_fixed() && word.text == *wanted)
                && (!self.is_exact || words.len() == command.words.len());
        }
        pairs.next().is_some_and(|(word, wanted)| wanted.rsplit('/').next() == Some(word.file_name()))
            && pairs.all(|(word, wanted)| word.text == *wanted)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "the {}rule for `{:.200}`",
            if self.is_exact { "saved " } else { "" },
            self.words()
        )?;
        self.reason.iter().try_for_each(|reason| write!(formatter, " ({reason})"))
    }
}

/// From the most lenient to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

impl fmt::Display for Decision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
