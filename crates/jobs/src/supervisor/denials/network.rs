//! Turns what the resolver and the gate refused into permissions.

use std::net::IpAddr;

use stockade_policy::{Host, NetRule, Permission};

use super::Evidence;

const SSH_PORT: u16 = 22;

pub(super) fn refused(evidence: &Evidence<'_>, output: &str) -> Vec<Permission> {
    let mut rules = Vec::new();
    for (host, port) in &evidence.findings.refused {
        let ports = port.map_or_else(|| intended_ports(host, evidence.command, output), |port| vec![port]);
        rules.extend(ports.into_iter().map(|port| NetRule::new(host.clone(), port)));
    }
    let requests = evidence.findings.refused_requests.iter().cloned().map(Permission::Http);
    // On another port of a secret's host, `net:` would only let the placeholder through.
    let permission = |rule: NetRule| {
        let secret = evidence.plan.network.requests.secrets_near(&rule.host).next().map(String::from);
        match secret.filter(|_| rule.host != Host::Localhost && rule.port != Some(SSH_PORT)) {
            Some(name) => Permission::GateSecret(name, rule),
            None => Permission::Net(rule),
        }
    };
    rules.into_iter().map(permission).chain(requests).collect()
}

/// Programs that succeed open connections that they never use, too.
pub(super) fn distrust(evidence: &Evidence<'_>) -> Option<String> {
    let host = evidence.findings.distrusted.as_ref().filter(|_| evidence.has_failed)?;
    Some(format!(
        "A program seems to have refused the certificate with which the gate stands in for {host}. If it has a list of \
         authorities of its own, point it to the file in $SSL_CERT_FILE. If it pins certificates, it needs net:{host} in \
         place of secret:NAME@HOST and http:, and secret:NAME for the value."
    ))
}

/// An address needs no lookup, so only a message such as curl's or ssh's shows that it was tried.
pub(super) fn unreachable_addresses(evidence: &Evidence<'_>, output: &str) -> Vec<Permission> {
    let attempts =
        ["Failed to connect to ", "connect to host "].iter().flat_map(|text| output.split(text).skip(1));
    let rule = |rest: &str| {
        let (address, rest) = rest.split_once(" port ")?;
        let address = address.parse::<IpAddr>().ok().filter(|address| !address.is_loopback())?;
        let (host, port) = (Host::Address(address), leading_number(rest)?);
        let is_allowed = evidence.plan.network.ports(&host).iter().any(|&(allowed, _)| allowed == port);
        (evidence.layout.uses_namespaces && !is_allowed).then(|| NetRule::new(host, port))
    };
    attempts.take(50).filter_map(rule).map(Permission::Net).collect()
}

/// A lookup says nothing of the port, so that is read from the command and its messages.
fn intended_ports(host: &Host, command: &str, output: &str) -> Vec<u16> {
    let name = host.to_string();
    let text = format!("{command}\n{output}").to_ascii_lowercase();
    let is_whole = |&(at, _): &(usize, &str)| {
        !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '.' || c == '-')
    };
    let mut ports: Vec<u16> = text
        .match_indices(&name)
        .filter(is_whole)
        .take(50)
        .filter_map(|(at, _)| port_after(&text[..at], &text[at + name.len()..]))
        .collect();
    if ports.is_empty() {
        let is_ssh = text.contains(&format!("could not resolve hostname {name}"));
        let flag = text.split_once(" -p").and_then(|(_, rest)| leading_number(rest.trim_start()));
        ports.push(if is_ssh { flag.unwrap_or(SSH_PORT) } else { 443 });
    }
    ports
}

/// As in `name:22`, `name port 22`, `("name", 22)`, `host='name', port=22` and `/dev/tcp/name/22`.
fn port_after(before: &str, after: &str) -> Option<u16> {
    let after = after.trim_start_matches(['\'', '"']);
    let separators =
        [":", " port ", ", port=", ", ", ","].into_iter().chain(before.ends_with("/dev/tcp/").then_some("/"));
    separators.filter_map(|separator| after.strip_prefix(separator)).find_map(leading_number)
}

fn leading_number(text: &str) -> Option<u16> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).next()?.parse().ok().filter(|&port| port != 0)
}
