//! Who may ask: the right site, and then the right token.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::connections::Connection;
use super::refusal::turn_away;
use super::token::Token;

pub(crate) async fn require(State(token): State<Token>, request: Request, next: Next) -> Response {
    if bearer(request.headers()) == Some(token) { next.run(request).await } else { unauthorized(request) }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<Token> {
    let (scheme, token) = only(headers, AUTHORIZATION)?.split_once(' ')?;
    Token::new(token).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
}

pub(super) fn unauthorized(request: Request) -> Response {
    let message = "The token is missing or wrong, or has been revoked. Send `Authorization: Bearer TOKEN`: \
        the agent's for /mcp, /v1 and /metrics, and the console's own for the console and for approvals.";
    (
        [(WWW_AUTHENTICATE, r#"Bearer realm="stockade""#)],
        turn_away(request, StatusCode::UNAUTHORIZED, message),
    )
        .into_response()
}

/// Keeps out other sites' pages, also one whose name has been pointed at this machine.
pub(super) async fn check_site(
    State(names): State<Arc<[String]>>,
    Extension(connection): Extension<Connection>,
    request: Request,
    next: Next,
) -> Response {
    let (site, headers) = (Site { names: &names, address: connection.address }, request.headers());
    let Some(host) = only(headers, HOST).and_then(|host| site.own_host(host)) else {
        let message = "The Host header does not name this server. To reach it by that name, start it with --allow-host NAME.";
        return turn_away(request, StatusCode::FORBIDDEN, message);
    };
    if headers.contains_key(ORIGIN)
        && !only(headers, ORIGIN).is_some_and(|origin| site.is_own_origin(origin, &host))
    {
        return turn_away(
            request,
            StatusCode::FORBIDDEN,
            "The Origin header names another site, and other sites' pages may not call this server.",
        );
    }
    next.run(request).await
}

fn only(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut all = headers.get_all(name).iter();
    all.next().filter(|_| all.next().is_none())?.to_str().ok()
}

struct Site<'a> {
    names: &'a [String],
    /// The one that the client connected to.
    address: IpAddr,
}

impl Site<'_> {
    /// The port is not compared, since a tunnel or a proxy changes it.
    fn own_host(&self, text: &str) -> Option<Authority> {
        let authority: Authority = text.parse().ok().filter(|_| !text.contains('@'))?;
        let is_own = match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || address.to_canonical() == self.address.to_canonical(),
            Err(_) => authority.host().eq_ignore_ascii_case("localhost"),
        };
        (is_own || self.is_named(&authority)).then_some(authority)
    }

    fn is_named(&self, authority: &Authority) -> bool {
        self.names.iter().any(|name| name.eq_ignore_ascii_case(authority.host()))
    }

    /// Another port of this machine is another site: an agent's dev server can be there.
    fn is_own_origin(&self, origin: &str, host: &Authority) -> bool {
        let authority = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
        authority.and_then(|authority| self.own_host(authority)).is_some_and(|origin| {
            // A proxy may put its own target in the Host header.
            origin.port_u16() == host.port_u16() || self.is_named(&origin) && origin.port().is_none()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_site(test: impl Fn(Site<'_>)) {
        test(Site { names: &["box.example".into()], address: "::ffff:192.0.2.7".parse().unwrap() });
    }

    #[test]
    fn a_host_is_loopback_the_dialled_address_or_an_allowed_name() {
        with_site(|site| {
            for own in
                ["localhost", "LOCALHOST:9", "127.0.0.1:7410", "[::1]:1", "192.0.2.7:7410", "Box.Example"]
            {
                assert!(site.own_host(own).is_some(), "{own}");
            }
            for foreign in
                ["", "other.example", "localhost.other.example", "192.0.2.8", "a@localhost", "x.box.example"]
            {
                assert!(site.own_host(foreign).is_none(), "{foreign}");
            }
        });
    }

    #[test]
    fn an_origin_must_have_the_servers_port() {
        with_site(|site| {
            let is_own = |origin| site.is_own_origin(origin, &"127.0.0.1:7410".parse().unwrap());
            assert!(
                ["http://127.0.0.1:7410", "http://localhost:7410", "https://box.example"]
                    .into_iter()
                    .all(is_own)
            );
            let foreign = [
                "null",
                "http://localhost:3000",
                "http://localhost",
                "http://other.example:7410",
                "http://box.example:3000",
            ];
            assert!(!foreign.into_iter().any(is_own));
        });
    }
}
