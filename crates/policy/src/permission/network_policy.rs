//! Which hosts, ports and addresses a job may reach.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};
use stockade_api::{ErrorCode, Refusal};

use super::network::{Host, NetRule};
use super::requests::RequestPolicy;
use super::syntax::Permission;

/// How far the rule that matched lets a name lead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// A wildcard: whoever owns a name chooses its address.
    Public,
    /// An exact name: also private and loopback addresses.
    Private,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkPolicy {
    pub requests: RequestPolicy,
    deny: Vec<NetRule>,
    /// Ports of the session to publish on the host's loopback.
    pub published: Vec<u16>,
}

impl NetworkPolicy {
    pub fn new(allow: &[Permission], deny: &[Permission]) -> Self {
        let rules = |list: &[Permission]| {
            list.iter()
                .filter_map(|each| if let Permission::Net(rule) = each { Some(rule.clone()) } else { None })
                .collect()
        };
        let published = allow.iter().filter(|each| !deny.contains(each));
        let published =
            published.filter_map(|each| if let Permission::Port(port) = each { Some(*port) } else { None });
        Self { requests: RequestPolicy::new(allow, deny), deny: rules(deny), published: published.collect() }
    }

    pub fn is_closed(&self) -> bool {
        self.requests.places().next().is_none() && self.published.is_empty()
    }

    pub fn check_for_loops(&self) -> Result<(), Refusal> {
        let is_loop = |port: &&u16| self.fixed_destinations().contains(&(Host::Localhost, **port));
        let Some(port) = self.published.iter().find(is_loop) else { return Ok(()) };
        let message =
            format!("port:{port} and net:localhost:{port} would lead to each other. Allow only one of them.");
        Err(Refusal::new(ErrorCode::InvalidConfig, message))
    }

    pub(super) fn is_denied(&self, host: &Host, port: u16) -> bool {
        self.deny.iter().any(|rule| rule.denies(host, port))
    }

    /// The ports that `host` may be reached on, in order.
    pub fn ports(&self, host: &Host) -> Vec<(u16, Reach)> {
        let matching = self.requests.places().filter(|rule| rule.host.covers(host));
        let reach = |rule: &NetRule| if rule.host == *host { Reach::Private } else { Reach::Public };
        let mut ports: Vec<_> =
            matching.flat_map(|rule| rule.ports().into_iter().map(|port| (port, reach(rule)))).collect();
        ports.retain(|&(port, _)| !self.is_denied(host, port));
        ports.sort_unstable_by_key(|&(port, reach)| (port, std::cmp::Reverse(reach)));
        ports.dedup_by_key(|(port, _)| *port);
        ports
    }

    /// Those that are reached without a lookup: addresses, and the host's loopback.
    pub fn fixed_destinations(&self) -> Vec<(Host, u16)> {
        let hosts = self
            .requests
            .places()
            .map(|rule| &rule.host)
            .filter(|host| matches!(host, Host::Address(_) | Host::Localhost));
        hosts.flat_map(|host| self.ports(host).into_iter().map(|(port, _)| (host.clone(), port))).collect()
    }

    /// Whether a name that was allowed with `reach` may lead to this address.
    pub fn may_dial(&self, address: IpAddr, port: u16, reach: Reach) -> bool {
        let real = embedded_v4(address);
        // A denial may name it in any of these ways.
        let mut hosts = [address, real]
            .map(Host::Address)
            .into_iter()
            .chain(real.is_loopback().then_some(Host::Localhost));
        reach_needed(real).is_some_and(|needed| needed <= reach)
            && !hosts.any(|host| self.is_denied(&host, port))
    }
}

/// IPv6 has several ways of spelling an IPv4 address: mapped, compatible, NAT64 and 6to4.
fn embedded_v4(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    let v4 = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into();
    match v6.segments() {
        _ if v6.is_loopback() => address,
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => v4(high, low),
        _ => address,
    }
}

/// `None` for addresses that no name may lead to. Cloud metadata services are among them.
fn reach_needed(address: IpAddr) -> Option<Reach> {
    match address {
        IpAddr::V4(v4) => match v4.octets() {
            [0 | 224.., ..] | [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16] => None,
            [10 | 127, ..]
            | [172, 16..32, ..]
            | [192, 168, ..]
            | [100, 64..128, ..]
            | [192, 0, 0, _]
            | [198, 18..20, ..] => Some(Reach::Private),
            _ => Some(Reach::Public),
        },
        IpAddr::V6(v6) => match v6.segments() {
            [0xfe80..0xfec0 | 0xff00.., ..] | [0xfd00, 0xec2, ..] => None,
            [0x2000..0x4000, ..] => Some(Reach::Public),
            _ => Some(Reach::Private),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(allow: &str, deny: &str) -> NetworkPolicy {
        let list = |text: &str| text.split_whitespace().map(|each| each.parse().unwrap()).collect::<Vec<_>>();
        NetworkPolicy::new(&list(allow), &list(deny))
    }

    #[test]
    fn names_match_whole_labels_and_deny_wins() {
        let policy = policy("net:*.a.example net:git.a.example:22 net:x.a.example:443", "net:no.a.example");
        let ports = |name| policy.ports(&Host::name(name).unwrap());
        assert_eq!(
            ports("GIT.a.example."),
            [(22, Reach::Private), (80, Reach::Public), (443, Reach::Public)]
        );
        assert_eq!(ports("x.a.example"), [(80, Reach::Public), (443, Reach::Private)]);
        for refused in ["a.example", "xa.example", "x.a.example.b.example", "no.a.example", "localhost"] {
            assert_eq!(ports(refused), [], "{refused}");
        }
    }

    #[test]
    fn a_denied_address_is_not_dialled_however_it_is_spelled() {
        for (denial, address) in [
            ("net:127.0.0.9", "127.0.0.9"),
            ("net:localhost", "127.0.0.9"),
            ("net:[2002:c000:201::1]", "2002:c000:201::1"),
            ("net:[64:ff9b::c000:201]", "64:ff9b::c000:201"),
            ("net:192.0.2.1", "64:ff9b::c000:201"),
        ] {
            assert!(!policy("", denial).may_dial(address.parse().unwrap(), 443, Reach::Private), "{denial}");
        }
    }

    #[test]
    fn a_wildcard_leads_only_to_public_addresses_and_no_name_to_link_local_ones() {
        let policy = policy("", "net:203.0.113.9");
        let reach = |text: &str| {
            [Reach::Public, Reach::Private].map(|reach| policy.may_dial(text.parse().unwrap(), 443, reach))
        };
        for public in ["203.0.113.1", "172.32.0.1", "2001:db8::1", "64:ff9b::cb00:7101"] {
            assert_eq!(reach(public), [true, true], "{public}");
        }
        for private in [
            "127.0.0.9",
            "10.0.0.1",
            "172.31.0.1",
            "192.168.0.1",
            "100.64.0.1",
            "::1",
            "fd12::1",
            "::ffff:10.0.0.1",
            "2002:a00:1::",
        ] {
            assert_eq!(reach(private), [false, true], "{private}");
        }
        for never in [
            "169.254.169.254",
            "0.0.0.0",
            "::",
            "fe80::1",
            "224.0.0.1",
            "64:ff9b::a9fe:a9fe",
            "fd00:ec2::254",
            "203.0.113.9",
        ] {
            assert_eq!(reach(never), [false, false], "{never}");
        }
    }
}
