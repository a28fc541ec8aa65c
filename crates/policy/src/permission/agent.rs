//! The host's agents, which use a private key for a command without showing it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::syntax::Permission;
use crate::config::Config;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Agent {
    Ssh,
    Gpg,
}

impl Agent {
    pub const ALL: [Self; 2] = [Self::Ssh, Self::Gpg];

    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let is_named = |agent: &Self| text.eq_ignore_ascii_case(&agent.to_string());
        Self::ALL.into_iter().find(is_named).ok_or("the agents are ssh and gpg")
    }

    /// The variable by which its clients find it.
    pub const fn variable(self) -> &'static str {
        match self {
            Self::Ssh => "SSH_AUTH_SOCK",
            Self::Gpg => "GNUPGHOME",
        }
    }

    /// What to say when it is allowed, and none answers.
    pub fn how_to_start(self) -> &'static str {
        match self {
            Self::Ssh => {
                "agent:ssh is allowed, but no SSH agent answers at the SSH_AUTH_SOCK that Stockade has. The user must \
                 start one, add a key with `ssh-add`, and start Stockade or its client with that variable."
            }
            Self::Gpg => {
                "agent:gpg is allowed, but no gpg-agent answers on its restricted socket, S.gpg-agent.extra. The user \
                 must run `gpgconf --launch gpg-agent` outside the sandbox, with `extra-socket` left on."
            }
        }
    }

    /// Whether an agent that `config` allows passes this variable on.
    pub(crate) fn passes(config: &Config, variable: &str) -> bool {
        let passes = |agent: &Self| agent.variable() == variable && config.allows(&Permission::Agent(*agent));
        Self::ALL.iter().any(passes) && !config.deny.contains(&Permission::Secret(variable.into()))
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Ssh => "ssh",
            Self::Gpg => "gpg",
        })
    }
}
