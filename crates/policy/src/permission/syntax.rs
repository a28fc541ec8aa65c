//! The kinds of permission, and how each is written.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use stockade_api::{ErrorCode, Refusal};

use super::agent::Agent;
use super::network::{self, NetRule};

const MAX_PATH_BYTES: usize = 4095;
const FORMS: &str = "read:PATH, write:PATH, net:HOST, net:HOST:PORT, net:*.HOST, net:*, port:N, socket:PATH, \
    device:PATH, secret:NAME, agent:ssh, agent:gpg, kernel:userns";

/// Paths are as they were written: see [`expand`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Permission {
    Read(PathBuf),
    Write(PathBuf),
    Net(NetRule),
    Port(u16),
    Socket(PathBuf),
    Device(PathBuf),
    Secret(String),
    Agent(Agent),
    UserNamespaces,
}

impl FromStr for Permission {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        parse(text.trim()).map_err(|cause| {
            let message =
                format!("{:.200} is not a permission: {cause}. The forms are {FORMS}", format!("{text:?}"));
            Refusal::new(ErrorCode::InvalidConfig, message)
        })
    }
}

fn parse(text: &str) -> Result<Permission, &'static str> {
    let (kind, value) = text.split_once(':').ok_or("it has no `:`")?;
    let value = value.trim_start();
    let path = || match value {
        "" => Err("the path is missing"),
        _ if value.len() > MAX_PATH_BYTES => Err("the path is over the kernel's limit of 4095 bytes"),
        _ if value.contains('\0') => Err("the path holds a NUL"),
        // Taken literally, a pattern in `deny` would protect nothing and say nothing.
        _ if value.contains(['*', '?']) => Err("a path cannot be a pattern; name the file or its folder"),
        _ if value.contains('$') => Err("variables are not expanded; use `~` or a full path"),
        _ if value.starts_with('~') && !Path::new(value).starts_with("~") => {
            Err("only `~` and `~/` name a home folder")
        }
        _ => Ok(PathBuf::from(value)),
    };
    match &*kind.trim_end().to_ascii_lowercase() {
        "read" => path().map(Permission::Read),
        "write" => path().map(Permission::Write),
        "socket" => path().map(Permission::Socket),
        "device" => path().map(Permission::Device),
        "net" => NetRule::parse(value).map(Permission::Net),
        "port" => network::parse_port(value).map(Permission::Port),
        "secret"
            if !value.is_empty()
                && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') =>
        {
            Ok(Permission::Secret(value.into()))
        }
        "secret" => Err("a secret is named by its variable, without the value"),
        "agent" => Agent::parse(value).map(Permission::Agent),
        "kernel" if value.eq_ignore_ascii_case("userns") => Ok(Permission::UserNamespaces),
        "kernel" => Err("the one feature of the kernel that can be allowed is userns"),
        _ => Err("its kind is unknown"),
    }
}

impl Permission {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Read(path) | Self::Write(path) | Self::Socket(path) | Self::Device(path) => Some(path),
            Self::Net(_) | Self::Port(_) | Self::Secret(_) | Self::Agent(_) | Self::UserNamespaces => None,
        }
    }

    /// The variable that it passes on, which would otherwise be withheld. Only that has an effect outside the sandbox.
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::Secret(name) => Some(name),
            Self::Agent(agent @ Agent::Ssh) => Some(agent.variable()),
            _ => None,
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(path) => write!(formatter, "read:{}", path.display()),
            Self::Write(path) => write!(formatter, "write:{}", path.display()),
            Self::Net(rule) => write!(formatter, "net:{rule}"),
            Self::Port(port) => write!(formatter, "port:{port}"),
            Self::Socket(path) => write!(formatter, "socket:{}", path.display()),
            Self::Device(path) => write!(formatter, "device:{}", path.display()),
            Self::Secret(name) => write!(formatter, "secret:{name}"),
            Self::Agent(agent) => write!(formatter, "agent:{agent}"),
            Self::UserNamespaces => write!(formatter, "kernel:userns"),
        }
    }
}

impl TryFrom<String> for Permission {
    type Error = Refusal;

    fn try_from(text: String) -> Result<Self, Refusal> {
        text.parse()
    }
}

impl From<Permission> for String {
    fn from(permission: Permission) -> Self {
        permission.to_string()
    }
}

/// `~` is the home folder, and a relative path starts at the workspace. `None` if it needs a home and there is none.
pub fn expand(path: &Path, workspace: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let joined = match path.strip_prefix("~") {
        Ok(rest) => home?.join(rest),
        Err(_) => workspace.join(path),
    };
    Some(joined.components().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_prints_as_it_parses() {
        let all = "read:.env write:~/data net:a.example net:a.example:22 net:*.example net:* net:*:22 net:localhost:5432 \
            net:192.0.2.1:22 net:[2001:db8::1]:22 port:3000 socket:/run/a.sock device:/dev/kvm secret:API_TOKEN \
            agent:ssh agent:gpg kernel:userns";
        for text in all.split(' ') {
            assert_eq!(text.parse::<Permission>().unwrap().to_string(), text);
        }
        assert_eq!(" Net: A.Example. ".parse::<Permission>().unwrap().to_string(), "net:a.example");
        assert_eq!("Agent: SSH".parse::<Permission>().unwrap().to_string(), "agent:ssh");
    }

    #[test]
    fn a_malformed_one_names_its_fault_and_the_forms() {
        for (text, cause) in [
            ("example.com", "no `:`"),
            ("network:a.example", "kind is unknown"),
            ("net:https://a.example", "not a URL"),
            ("net:a.example:0", "1 to 65535"),
            ("net:a*.example", "not a host name"),
            ("net:", "not a host name"),
            ("net:127.1", "not a host name"),
            ("port:http", "1 to 65535"),
            ("read:", "missing"),
            ("read:*.pem", "pattern"),
            ("secret:A=b", "without the value"),
            ("agent:pgp", "ssh and gpg"),
            ("kernel:bpf", "userns"),
        ] {
            let message = text.parse::<Permission>().unwrap_err().message;
            assert!(message.contains(cause) && message.contains("net:HOST:PORT"), "{message}");
        }
    }
}
