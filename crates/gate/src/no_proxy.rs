//! Which hosts `no_proxy` keeps from the proxy.
//!
//! The rules are curl's. It also takes what other tools do: `*.domain`, a `:port`, brackets, and `*` in a list.

use std::net::IpAddr;

use ipnet::IpNet;
use stockade_policy::Host;

pub fn covers(list: &str, host: &Host, port: u16) -> bool {
    let mut entries = list.split([',', ' ', '\t']).filter_map(|entry| for_port(entry, port));
    entries.any(|entry| match host {
        _ if entry == "*" => true,
        Host::Address(address) => covers_address(entry, *address),
        // A range says nothing about a name, whatever its address turns out to be.
        Host::Name(name) => covers_name(entry, name),
        _ => false,
    })
}

/// The entry without its port, or `None` if it is for another.
fn for_port(entry: &str, port: u16) -> Option<&str> {
    // Without brackets, what follows an IPv6 address's last colon is part of it.
    match entry.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':')) {
        Some((host, only)) => (only.parse() == Ok(port)).then_some(host),
        None => Some(entry),
    }
}

fn covers_address(entry: &str, address: IpAddr) -> bool {
    let entry = entry.strip_prefix('[').and_then(|entry| entry.strip_suffix(']')).unwrap_or(entry);
    entry.parse::<IpAddr>().is_ok_and(|only| only.to_canonical() == address)
        || entry.parse::<IpNet>().is_ok_and(|range| range.contains(&address))
}

fn covers_name(entry: &str, name: &str) -> bool {
    let domain = entry.trim_start_matches(['*', '.']).trim_end_matches('.').to_ascii_lowercase();
    name.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(list: &str, direct: &[&str], proxied: &[&str]) {
        for text in direct.iter().chain(proxied) {
            let host = text.parse().map(Host::Address).ok().or_else(|| Host::name(text)).unwrap();
            assert_eq!(covers(list, &host, 443), direct.contains(text), "{text} under {list:?}");
        }
    }

    #[test]
    fn a_range_covers_the_addresses_that_share_its_leading_bits() {
        check("192.168.0.0/16", &["192.168.0.0", "192.168.255.255"], &["192.167.255.255", "192.169.0.0"]);
        check("172.20.3.4/12", &["172.16.0.1", "172.31.0.1"], &["172.32.0.1", "a.example"]);
        check("192.0.2.1/32", &["192.0.2.1"], &["192.0.2.0"]);
        check("0.0.0.0/0", &["192.0.2.1"], &["2001:db8::1", "a.example"]);
        check("2001:DB8::/33", &["2001:db8:7fff::1"], &["2001:db8:8000::1", "32.1.13.184"]);
    }

    #[test]
    fn an_address_covers_itself_however_it_is_spelled() {
        check("192.0.2.1", &["192.0.2.1"], &["192.0.2.10"]);
        check("2.1,.0.2.1,192.0.2", &[], &["192.0.2.1"]);
        for entry in ["2001:db8::1", "2001:0DB8:0::1", "[2001:db8::1]"] {
            check(entry, &["2001:db8::1"], &["2001:db8::2"]);
        }
    }

    #[test]
    fn a_name_covers_itself_and_the_names_below_it() {
        for entry in ["ample.com", ".ample.com", "*.ample.com", "AMPLE.com."] {
            check(entry, &["ample.com", "www.ample.com"], &["www.example.com", "ample.com.org"]);
        }
    }

    #[test]
    fn an_entry_with_a_port_is_for_that_port() {
        let hosts = ["a.example", "192.0.2.1", "2001:db8::1"];
        check("a.example:443,192.0.2.1:443,[2001:db8::1]:443", &hosts, &[]);
        check("a.example:80,192.0.2.1:80,[2001:db8::1]:80", &[], &hosts);
        check("2001:db8::1:443", &["2001:db8::1:443"], &hosts);
    }

    #[test]
    fn a_malformed_entry_covers_nothing_and_spoils_no_other() {
        let (junk, hosts) = (",, . ,10.0.0.0/33,10.0.0.0/,10.0.0.0/x,/8,10.*,é,[", ["10.0.0.1", "a.example"]);
        check("", &[], &hosts);
        check(junk, &[], &hosts);
        check(&format!("{junk},\t10.0.0.0/8 , a.example"), &hosts, &["b.example"]);
        check("*", &hosts, &[]);
    }
}
