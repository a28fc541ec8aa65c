//! The hosts and ports that a `net:` permission names.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

/// What a rule with no port allows.
const WEB_PORTS: [u16; 2] = [80, 443];

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Host {
    Any,
    /// Every name below this one, and not the name itself.
    Below(String),
    Name(String),
    Address(IpAddr),
    /// The host's own loopback.
    Localhost,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetRule {
    pub host: Host,
    pub port: Option<u16>,
}

pub(super) fn parse_port(text: &str) -> Result<u16, &'static str> {
    text.parse().ok().filter(|&port| port != 0).ok_or("a port is a number from 1 to 65535")
}

impl Host {
    /// `None` for anything that is not a plain DNS name, which keeps odd bytes out of results and requests.
    pub fn name(text: &str) -> Option<Self> {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..64).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // Resolvers take `127.1` and `0x7f000001` for addresses.
        let is_numeric =
            |last: &str| last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit());
        let is_name = name.len() < 254
            && name.split('.').all(is_label)
            && !name.rsplit('.').next().is_some_and(is_numeric);
        is_name.then(|| if name == "localhost" { Self::Localhost } else { Self::Name(name) })
    }

    /// What a job's record notes when a wildcard allowed this name in vain.
    pub fn private_address_note(&self) -> String {
        format!("{self} has a private address, to which a wildcard does not lead.")
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, Self::Name(_)) => true,
            (Self::Below(parent), Self::Name(name)) => {
                name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
            }
            _ => self == other,
        }
    }
}

impl NetRule {
    /// The narrowest rule that allows this port.
    pub fn new(host: Host, port: u16) -> Self {
        let is_implied = WEB_PORTS.contains(&port) && host != Host::Localhost;
        Self { host, port: (!is_implied).then_some(port) }
    }

    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('/') {
            return Err("it takes a host name, not a URL or a range");
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(parse_port(port)?)),
            None => (text, None),
        };
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let address =
            bracketed.map_or_else(|| host.parse().map(IpAddr::V4), |inner| inner.parse().map(IpAddr::V6));
        let host =
            match (address.map(|address| address.to_canonical()), host.strip_prefix("*.").map(Host::name)) {
                (Ok(address), _) if address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST => {
                    Some(Host::Localhost)
                }
                (Ok(address), _) => {
                    (!address.is_unspecified() && !address.is_multicast()).then_some(Host::Address(address))
                }
                (_, Some(Some(Host::Name(parent)))) => Some(Host::Below(parent)),
                _ if host == "*" => Some(Host::Any),
                _ => Host::name(host),
            };
        Ok(Self { host: host.ok_or("that is not a host name or address")?, port })
    }

    pub(super) fn allows(&self, host: &Host, port: u16) -> bool {
        self.host.covers(host) && self.port.map_or(WEB_PORTS.contains(&port), |own| own == port)
    }

    /// In `deny`, one with no port covers every port, and `*` covers addresses too.
    pub(super) fn denies(&self, host: &Host, port: u16) -> bool {
        (self.host == Host::Any || self.host.covers(host)) && self.port.is_none_or(|own| own == port)
    }

    pub(super) fn ports(&self) -> Vec<u16> {
        self.port.map_or(WEB_PORTS.into(), |port| vec![port])
    }
}

impl std::str::FromStr for NetRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => write!(formatter, "*"),
            Self::Below(parent) => write!(formatter, "*.{parent}"),
            Self::Name(name) => write!(formatter, "{name}"),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
            Self::Address(address) => write!(formatter, "{address}"),
            Self::Localhost => write!(formatter, "localhost"),
        }
    }
}

impl fmt::Display for NetRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.host)?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}
