//! What the gate lets through on a connection that it looks into, and which secrets it adds there.

use serde::{Deserialize, Serialize};

use super::http::HttpRule;
use super::network::{Host, NetRule};
use super::request_path::RequestPath;
use super::syntax::Permission;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestPolicy {
    /// The `net:` permissions, which allow any request.
    open: Vec<NetRule>,
    allow: Vec<HttpRule>,
    deny: Vec<HttpRule>,
    /// Each variable with the place that it is for.
    secrets: Vec<(String, NetRule)>,
}

/// Why a request is not sent on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RequestRefusal {
    /// With the reason.
    Ambiguous(&'static str),
    /// With the permission that would allow it, if one can be written.
    NotAllowed(Option<HttpRule>),
    /// With the denial.
    Denied(HttpRule),
}

impl RequestPolicy {
    pub(super) fn new(allow: &[Permission], deny: &[Permission]) -> Self {
        let mut policy = Self::default();
        for permission in allow {
            match permission {
                Permission::Net(rule) => policy.open.push(rule.clone()),
                Permission::Http(rule) => policy.allow.push(rule.clone()),
                Permission::GateSecret(name, place) if !permission.is_denied_secret(deny) => {
                    policy.secrets.push((name.clone(), place.clone()))
                }
                _ => {}
            }
        }
        policy.deny.extend(deny.iter().filter_map(|denied| match denied {
            Permission::Http(rule) => Some(rule.clone()),
            _ => None,
        }));
        policy
    }

    /// All that it lets a job connect to.
    pub(super) fn places(&self) -> impl Iterator<Item = &NetRule> {
        let inspected =
            self.allow.iter().map(|rule| &rule.place).chain(self.secrets.iter().map(|(_, place)| place));
        self.open.iter().chain(inspected)
    }

    /// Whether the gate may come to end a job's TLS.
    pub fn may_inspect(&self) -> bool {
        !(self.allow.is_empty() && self.secrets.is_empty() && (self.deny.is_empty() || self.open.is_empty()))
    }

    pub fn inspects(&self, host: &Host, port: u16) -> bool {
        self.has_secret(host, port) || self.has_rules_for(host, port)
    }

    /// Whether a request's method and path matter there.
    pub fn has_rules_for(&self, host: &Host, port: u16) -> bool {
        let is_narrowed = self.allowed_at(host, port).next().is_some();
        let is_inspected = self.has_secret(host, port) || is_narrowed && !self.is_open(host, port);
        // A denial for many hosts would otherwise stop SSH and databases on all of them.
        let is_wide = |place: &NetRule| {
            matches!(place.host, Host::Any | Host::Below(_)) && !place.ports().contains(&port)
        };
        let is_denying =
            |rule: &HttpRule| rule.place.denies(host, port) && (is_inspected || !is_wide(&rule.place));
        is_inspected && is_narrowed || self.deny.iter().any(is_denying)
    }

    fn allowed_at<'a>(&'a self, host: &'a Host, port: u16) -> impl Iterator<Item = &'a HttpRule> {
        let has_secret = self.has_secret(host, port);
        self.allow
            .iter()
            .filter(move |rule| rule.place.allows(host, port) || has_secret && rule.narrows(host, port))
    }

    fn has_secret(&self, host: &Host, port: u16) -> bool {
        self.secrets_for(host, port).next().is_some()
    }

    fn is_open(&self, host: &Host, port: u16) -> bool {
        self.open.iter().any(|rule| rule.allows(host, port))
    }

    /// The variables' names.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(|(name, _)| &**name)
    }

    /// Those that are for this host, on whichever port.
    pub fn secrets_near<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = &'a str> {
        self.secrets.iter().filter(move |(_, place)| place.host == *host).map(|(name, _)| &**name)
    }

    pub fn secrets_for<'a>(&'a self, host: &'a Host, port: u16) -> impl Iterator<Item = &'a str> {
        self.secrets.iter().filter(move |(_, place)| place.allows(host, port)).map(|(name, _)| &**name)
    }

    /// For a place that [`Self::has_rules_for`]. Returns the path to send. A request that `uses_secret` has to be
    /// one that an `http:` permission names, if the place has any, however open it is to others.
    pub fn judge(
        &self,
        (host, port): (&Host, u16),
        (method, path): (&str, &str),
        uses_secret: bool,
    ) -> Result<RequestPath, RequestRefusal> {
        let path = RequestPath::parse(path).map_err(RequestRefusal::Ambiguous)?;
        let wanted = || HttpRule::for_request(method, &NetRule::new(host.clone(), port), &path);
        if let Some(rule) =
            self.deny.iter().find(|rule| rule.place.denies(host, port) && rule.denies(method, &path))
        {
            return Err(RequestRefusal::Denied(rule.clone()));
        }
        let mut rules = self.allowed_at(host, port).peekable();
        if rules.peek().is_none()
            || self.is_open(host, port) && !uses_secret
            || rules.any(|rule| rule.allows(method, &path))
        {
            Ok(path)
        } else {
            Err(RequestRefusal::NotAllowed(wanted()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For POST /a and GET /b, each without a secret and with one. `None` if the host is not looked into.
    fn verdicts(allow: &str, deny: &str) -> Option<[bool; 4]> {
        let list = |text: &str| text.split_whitespace().map(|each| each.parse().unwrap()).collect::<Vec<_>>();
        let (policy, host) =
            (RequestPolicy::new(&list(allow), &list(deny)), Host::name("a.example").unwrap());
        let requests =
            [(("POST", "/a"), false), (("POST", "/a"), true), (("GET", "/b"), false), (("GET", "/b"), true)];
        assert!(policy.may_inspect() || !policy.inspects(&host, 443));
        policy
            .inspects(&host, 443)
            .then(|| requests.map(|(request, secret)| policy.judge((&host, 443), request, secret).is_ok()))
    }

    #[test]
    fn http_narrows_a_secret_and_not_a_host_that_is_open_and_deny_wins() {
        for (allow, deny, expected) in [
            ("net:a.example", "", None),
            ("net:a.example secret:T@b.example secret:T@a.example:8443", "http:*:b.example", None),
            ("net:a.example http:GET:a.example/b", "", None),
            ("net:a.example secret:T@a.example", "secret:T", None),
            ("secret:T@a.example", "", Some([true; 4])),
            ("http:GET:a.example/b", "", Some([false, false, true, true])),
            ("secret:T@a.example http:GET:*.example/b", "", Some([false, false, true, true])),
            ("net:* secret:T@a.example http:GET:a.example/b", "", Some([true, false, true, true])),
            ("net:*", "http:POST:*", Some([false, false, true, true])),
            ("http:*:a.example", "http:*:a.example/B", Some([true, true, false, false])),
        ] {
            assert_eq!(verdicts(allow, deny), expected, "{allow} less {deny}");
        }
    }
}
