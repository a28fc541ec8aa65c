//! The caller's variables that a command does not get, and which of their values are masked in its output.

use std::ffi::{OsStr, OsString};

use serde::{Deserialize, Serialize};

use super::credentials::{holds_a_credential, is_credential};
use super::variables::is_proxy;
use crate::config::Config;
use crate::permission::{Agent, Permission};

/// A shorter value turns up in output by chance.
const MIN_MASKED: usize = 8;
/// The same goes for a longer one that is only words or a number, such as `production`.
const MIN_MASKED_WORDS: usize = 12;
/// A key in base64 can start with a `/`.
const MIN_BASE64: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Withheld {
    pub name: String,
    /// Its value, unless masking that would garble ordinary output.
    pub masked: Option<OsString>,
    /// `deny` names it, so no permission passes it on.
    pub is_denied: bool,
    /// The call has set a variable of this name itself.
    pub(crate) is_replaced: bool,
}

impl Withheld {
    fn new(name: &str, value: &OsStr) -> Self {
        let masked = is_distinctive(name, value.to_string_lossy().trim()).then(|| value.into());
        Self { name: name.into(), masked, is_denied: false, is_replaced: false }
    }

    /// Whether having it would help a command. A proxy and the SSH agent are out of its reach either way.
    pub fn is_of_use(&self) -> bool {
        !self.is_replaced && !is_proxy(&self.name) && self.name != "SSH_AUTH_SOCK"
    }
}

/// The variables of one environment that look like credentials. Finding them once keeps that out of each call.
#[derive(Debug, Clone, Default)]
pub struct Credentials(Vec<Withheld>);

impl Credentials {
    pub fn find(environment: &[(OsString, OsString)]) -> Self {
        let found = environment.iter().filter_map(|(name, value)| {
            let name = name.to_str()?;
            (!value.is_empty() && is_credential(name, &value.to_string_lossy()))
                .then(|| Withheld::new(name, value))
        });
        Self(found.collect())
    }

    /// Those that `config` does not pass on, and the other variables that it denies, in order of their names.
    pub fn withheld(&self, config: &Config, environment: &[(OsString, OsString)]) -> Vec<Withheld> {
        let denied = config.deny.iter().filter_map(|denied| {
            let Permission::Secret(name) = denied else { return None };
            let (_, value) = environment.iter().find(|(key, _)| key == name.as_str())?;
            Some(Withheld { is_denied: true, ..Withheld::new(name, value) })
        });
        let is_granted = |name: &str| {
            config.allow.contains(&Permission::Secret(name.into())) || Agent::passes(config, name)
        };
        let for_gate = config.gate_variables().filter_map(|name| {
            environment
                .iter()
                .find(|(key, value)| key == name && !value.is_empty())
                .map(|(_, value)| Withheld::new(name, value))
        });
        let kept_back = self.0.iter().cloned().chain(for_gate).filter(|each| !is_granted(&each.name));
        let mut all: Vec<_> = denied.chain(kept_back).collect();
        all.sort_by(|one, other| one.name.cmp(&other.name));
        all.dedup_by(|later, earlier| later.name == earlier.name);
        all
    }
}

/// Whether the value, wherever it shows, is this variable's and not an ordinary word, path or address.
fn is_distinctive(name: &str, value: &str) -> bool {
    if holds_a_credential(value) {
        return value.len() >= MIN_MASKED;
    }
    if value.contains("://") {
        return name.to_ascii_uppercase().contains("WEBHOOK");
    }
    let all = |is_part: fn(u8) -> bool| value.bytes().all(is_part);
    let is_base64 = value.len() >= MIN_BASE64
        && all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && value.bytes().filter(u8::is_ascii_uppercase).count() >= value.len() / 5;
    let is_path = ["/", "~/", "./", "../"].iter().any(|start| value.starts_with(start)) && !is_base64;
    let is_words = all(|byte| byte.is_ascii_alphabetic() || b" -._".contains(&byte))
        || all(|byte| byte.is_ascii_digit() || byte == b'.');
    !is_path && value.len() >= if is_words { MIN_MASKED_WORDS } else { MIN_MASKED }
}

#[cfg(test)]
mod tests {
    use super::is_distinctive;

    #[test]
    fn only_a_value_that_ordinary_output_lacks_is_masked() {
        for value in [
            "decoy-9f8e7d",
            "correct horse battery",
            "postgres://app:decoy@db/app",
            "/Kq3ZxT8bN2mVw7RyLp0CdE5fGh9JsUa1OiB4nXe",
        ] {
            assert!(is_distinctive("APP_TOKEN", value), "{value}");
        }
        for value in [
            "1",
            "true",
            "postgres",
            "production",
            "86400000",
            "/run/user/1000/keyring/ssh",
            "/home/ada/projects/app/config/credentials",
            "~/.ssh/id_ed25519",
            "https://login.example.com",
        ] {
            assert!(!is_distinctive("APP_AUTH", value), "{value}");
        }
        assert!(is_distinctive("CHAT_WEBHOOK", "https://chat.example/hooks/9f8e7d"));
    }
}
