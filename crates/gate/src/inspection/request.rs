//! Checks a request's head, and makes it the one that is sent on.

use hyper::header::{HOST, UPGRADE};
use hyper::http::request::Parts;
use hyper::http::uri::{Authority, Uri};
use hyper::{Method, StatusCode, Version};
use stockade_policy::{Host, HttpRule, NetRule, RequestPolicy, RequestRefusal};

/// With one of these, some servers take a request for another than its first line says.
const OVERRIDES: [&str; 7] = [
    "x-forwarded-host",
    "x-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// The gate's own answer.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Refused {
    pub status: StatusCode,
    /// A sentence or two.
    pub reason: String,
    pub permission: Option<HttpRule>,
}

impl Refused {
    pub fn forbidden(reason: impl Into<String>) -> Self {
        Self { status: StatusCode::FORBIDDEN, reason: reason.into(), permission: None }
    }
}

/// A server with many sites chooses by what the request names, and not by the connection.
pub(super) fn check_destination(head: &mut Parts, host: &Host, port: u16) -> Result<(), Refused> {
    let in_headers =
        head.headers.get_all(HOST).iter().map(|value| Authority::try_from(value.as_bytes()).ok());
    let named: Vec<Option<Authority>> =
        head.uri.authority().cloned().map(Some).into_iter().chain(in_headers).collect();
    let is_this = |named: &Option<Authority>| {
        named
            .as_ref()
            .and_then(|named| named.as_str().parse().ok())
            .is_some_and(|named: NetRule| named.host == *host && named.port.is_none_or(|named| named == port))
    };
    if named.is_empty() || !named.iter().all(is_this) || head.method == Method::CONNECT {
        return Err(Refused::forbidden(format!(
            "This connection is to {host}, and a request on it has to name that host and no other."
        )));
    }
    if let Some(name) = OVERRIDES.iter().find(|name| head.headers.contains_key(**name)) {
        return Err(Refused::forbidden(format!(
            "The header {name} could turn the request into another. Leave it out."
        )));
    }
    // In any other protocol, further requests would go unseen.
    if !head
        .headers
        .get_all(UPGRADE)
        .iter()
        .all(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
    {
        head.headers.remove(UPGRADE);
    }
    Ok(())
}

/// It leaves the path as it was judged, so that the server cannot read it differently.
pub(super) fn apply_rules(
    head: &mut Parts,
    policy: &RequestPolicy,
    (host, port): (&Host, u16),
    uses_secret: bool,
) -> Result<(), Refused> {
    if !policy.has_rules_for(host, port) {
        return Ok(());
    }
    let refuse = |refusal| match refusal {
        RequestRefusal::Ambiguous(why) => {
            Refused::forbidden(format!("Servers would disagree about this path: {why}."))
        }
        RequestRefusal::Denied(rule) => Refused::forbidden(format!(
            "The configuration's `deny` has http:{rule}, and no permission overrides that."
        )),
        RequestRefusal::NotAllowed(permission) => {
            let needs = permission
                .as_ref()
                .map(|rule| format!(" It needs the permission http:{rule}."))
                .unwrap_or_default();
            Refused {
                permission,
                ..Refused::forbidden(format!("No http: permission allows this request.{needs}"))
            }
        }
    };
    let path =
        policy.judge((host, port), (head.method.as_str(), head.uri.path()), uses_secret).map_err(refuse)?;
    if path.as_str() != head.uri.path() {
        let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut parts = head.uri.clone().into_parts();
        parts.path_and_query = format!("{}{query}", path.as_str()).parse().ok();
        let uri = Uri::from_parts(parts).ok().filter(|uri| uri.path() == path.as_str());
        head.uri =
            uri.ok_or_else(|| refuse(RequestRefusal::Ambiguous("it cannot be written without its dots")))?;
    }
    Ok(())
}

/// Only HTTP/1 has them.
pub(super) fn wants_websocket(head: &Parts) -> bool {
    head.version == Version::HTTP_11 && head.headers.contains_key(UPGRADE)
}

#[test]
fn a_request_names_the_connections_host_wherever_it_names_one() {
    let check = |host: &str, target: &str, headers: &[(&str, &str)]| {
        let request = headers
            .iter()
            .fold(hyper::Request::get(target), |request, (name, value)| request.header(*name, *value));
        let place: NetRule = host.parse().unwrap();
        check_destination(&mut request.body(()).unwrap().into_parts().0, &place.host, 443).is_ok()
    };
    assert!(
        check("a.example", "/", &[("host", "A.example.:443")])
            && check("a.example", "https://a.example/", &[])
    );
    assert!(
        check("localhost", "/", &[("host", "127.0.0.1")])
            && check("[2001:db8::1]", "/", &[("host", "[2001:db8::1]:443")])
    );
    for other in [
        "b.example",
        "a.example:444",
        "a.example@b.example",
        "b.example@a.example",
        "a.example.b.example",
        "*",
        "",
    ] {
        assert!(!check("a.example", "/", &[("host", other)]), "{other}");
        assert!(!check("a.example", "/", &[("host", "a.example"), ("host", other)]), "{other}");
    }
    assert!(
        !check("a.example", "https://b.example/", &[("host", "a.example")]) && !check("a.example", "/", &[])
    );
    assert!(!check("a.example", "/", &[("host", "a.example"), ("x-forwarded-host", "b.example")]));
}
