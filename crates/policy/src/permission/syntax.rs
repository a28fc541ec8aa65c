//! The kinds of permission, and how each is written.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use stockade_api::{ErrorCode, Refusal};

use super::agent::Agent;
use super::http::HttpRule;
use super::network::{self, Host, NetRule};

const MAX_PATH_BYTES: usize = 4095;
const FORMS: &str = "read:PATH, write:PATH, net:HOST, net:HOST:PORT, net:*.HOST, net:*, port:N, socket:PATH, \
    device:PATH, secret:NAME, secret:NAME@HOST, http:METHODS:HOST/PATH, agent:ssh, agent:gpg, kernel:userns";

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
    /// The command gets a placeholder, and the gate adds the value on the way to this place.
    GateSecret(String, NetRule),
    Http(HttpRule),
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
        "secret" => parse_secret(value),
        "http" => HttpRule::parse(value).map(Permission::Http),
        "agent" => Agent::parse(value).map(Permission::Agent),
        "kernel" if value.eq_ignore_ascii_case("userns") => Ok(Permission::UserNamespaces),
        "kernel" => Err("the one feature of the kernel that can be allowed is userns"),
        _ => Err("its kind is unknown"),
    }
}

fn parse_secret(text: &str) -> Result<Permission, &'static str> {
    let (name, place) = text
        .split_once('@')
        .map_or((text, None), |(name, place)| (name.trim_end(), Some(place.trim_start())));
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("a secret is named by its variable, without the value");
    }
    match place.map(NetRule::parse).transpose()? {
        None => Ok(Permission::Secret(name.into())),
        Some(NetRule { host: Host::Any | Host::Below(_), .. }) => {
            Err("a secret goes to one host, so name each in a permission of its own")
        }
        Some(place) => Ok(Permission::GateSecret(name.into(), place)),
    }
}

impl Permission {
    /// The hosts and ports that it lets a job connect to.
    pub fn place(&self) -> Option<&NetRule> {
        match self {
            Self::Net(place) | Self::GateSecret(_, place) | Self::Http(HttpRule { place, .. }) => Some(place),
            _ => None,
        }
    }

    /// Whether it is a `secret:NAME@HOST` to which one of these, an `http:`, applies.
    pub(crate) fn is_narrowed_by(&self, others: &[Permission]) -> bool {
        others.iter().any(|other| match (self, other) {
            (Self::GateSecret(_, place), Self::Http(rule)) => {
                place.ports().into_iter().any(|port| rule.narrows(&place.host, port))
            }
            _ => false,
        })
    }

    /// Whether it is a `secret:` that one of these denies. Denying a variable denies it for every host.
    pub fn is_denied_secret(&self, deny: &[Permission]) -> bool {
        deny.iter().any(|denied| match (denied, self) {
            (Self::Secret(denied), Self::Secret(name) | Self::GateSecret(name, _)) => denied == name,
            (Self::GateSecret(denied, at), Self::GateSecret(name, place)) => {
                denied == name && place.ports().into_iter().any(|port| at.denies(&place.host, port))
            }
            _ => false,
        })
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Read(path) | Self::Write(path) | Self::Socket(path) | Self::Device(path) => Some(path),
            _ => None,
        }
    }

    /// The variable of the caller's that it makes use of, which would otherwise be withheld.
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::Secret(name) | Self::GateSecret(name, _) => Some(name),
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
            Self::GateSecret(name, place) => write!(formatter, "secret:{name}@{place}"),
            Self::Http(rule) => write!(formatter, "http:{rule}"),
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
            agent:ssh agent:gpg kernel:userns secret:T@a.example secret:T@localhost:8443 http:GET,HEAD:a.example/repos/acme \
            http:*:*.example:8443/ http:POST:[2001:db8::1]:80/a%2Fb";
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
            ("secret:A@*.example", "one host"),
            ("secret:A@https://a.example", "not a URL"),
            ("http://a.example/b", "http:METHODS:HOST/PATH"),
            ("http:a.example:443/b", "http:METHODS:HOST/PATH"),
            ("http:DELTE:a.example", "known ones"),
            ("http:GET:a.example/b/*", "no pattern"),
            ("http:GET:a.example/%2e%2e", "disguise"),
            ("agent:pgp", "ssh and gpg"),
            ("kernel:bpf", "userns"),
        ] {
            let message = text.parse::<Permission>().unwrap_err().message;
            assert!(message.contains(cause) && message.contains("net:HOST:PORT"), "{message}");
        }
    }
}
