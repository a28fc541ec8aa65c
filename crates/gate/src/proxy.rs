//! Reaching a host through the HTTP proxy that this machine itself needs.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use base64::Engine;
use httparse::{EMPTY_HEADER, Header, ParserConfig, Request, Response, Status};
use serde::{Deserialize, Serialize};
use stockade_policy::Host;
use url::Url;

use crate::{no_proxy, relay};

const MAX_HEAD_BYTES: usize = 64 << 10;
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);

/// The caller's proxy variables. They can hold a password, and never reach a command or a record.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Proxies {
    http: Option<String>,
    https: Option<String>,
    exceptions: String,
}

impl Proxies {
    pub fn from_environment(environment: &[(OsString, OsString)]) -> Self {
        let get = |name: &str| {
            let value = |name: &str| environment.iter().find(|(key, value)| key == name && !value.is_empty());
            value(name)
                .or_else(|| value(&name.to_uppercase()))
                .map(|(_, value)| value.to_string_lossy().trim().to_owned())
        };
        let or_all = |name| get(name).or_else(|| get("all_proxy"));
        Self {
            http: or_all("http_proxy"),
            https: or_all("https_proxy"),
            exceptions: get("no_proxy").unwrap_or_default(),
        }
    }

    /// For a host that has these addresses. One on this machine needs none.
    pub(crate) fn for_route(&self, host: &Host, port: u16, addresses: &[SocketAddr]) -> Option<&str> {
        self.for_host(host, port).filter(|_| !addresses.iter().any(|address| address.ip().is_loopback()))
    }

    pub(crate) fn for_host(&self, host: &Host, port: u16) -> Option<&str> {
        let is_excepted = no_proxy::covers(&self.exceptions, host, port);
        let proxy = match port {
            80 => self.http.as_ref(),
            443 => self.https.as_ref(),
            _ => self.https.as_ref().or(self.http.as_ref()),
        };
        proxy.map(String::as_str).filter(|_| !is_excepted && *host != Host::Localhost)
    }
}

/// Returns a tunnel to the host, or `None` if the client has been served without one.
pub(crate) fn connect(
    proxy: &str,
    host: &Host,
    port: u16,
    client: &TcpStream,
) -> io::Result<Option<TcpStream>> {
    let proxy = Proxy::parse(proxy)?;
    match proxy.ask_for_tunnel(host, port)? {
        Ok(tunnel) => Ok(Some(tunnel)),
        // Many proxies allow tunnels only to port 443.
        Err(400 | 403 | 405 | 501) if port == 80 => forward_one_request(client, &proxy, host).map(|()| None),
        Err(status) => Err(refused(status)),
    }
}

/// For a connection whose requests have to pass through the gate.
pub(crate) fn tunnel(proxy: &str, host: &Host, port: u16) -> io::Result<TcpStream> {
    Proxy::parse(proxy)?.ask_for_tunnel(host, port)?.map_err(refused)
}

/// The header line with which the proxy that this variable names would be asked. It connects to nothing.
pub fn authorization_for(variable: &str) -> io::Result<String> {
    Proxy::parse(variable).map(|proxy| proxy.authorization)
}

fn refused(status: u16) -> io::Error {
    io::Error::other(format!("the proxy answered with status {status}"))
}

struct Proxy {
    url: Url,
    /// The header line that authenticates us, or nothing.
    authorization: String,
}

impl Proxy {
    /// An error never quotes the variable, which can hold a password.
    fn parse(variable: &str) -> io::Result<Self> {
        let (scheme, rest) = variable.split_once("://").unwrap_or(("http", variable));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err(io::Error::other("only an http:// proxy can be used"));
        }
        // People leave `#`, `/` and `?` in a password unescaped, and `Url` would then take the user for the host.
        let (user, address) =
            rest.rsplit_once('@').map_or((None, rest), |(user, address)| (Some(user), address));
        let url = Url::parse(&format!("http://{address}"))
            .map_err(|error| io::Error::other(format!("the proxy's URL is unusable: {error}")))?;
        let authorization = user.map(|user| {
            let credentials: Vec<u8> = percent_encoding::percent_decode_str(user).collect();
            format!(
                "Proxy-Authorization: Basic {}\r\n",
                base64::engine::general_purpose::STANDARD.encode(credentials)
            )
        });
        Ok(Self { url, authorization: authorization.unwrap_or_default() })
    }

    /// The inner error is the status with which it refuses.
    fn ask_for_tunnel(&self, host: &Host, port: u16) -> io::Result<Result<TcpStream, u16>> {
        let (mut tunnel, authorization) = (self.dial()?, &self.authorization);
        tunnel.write_all(
            format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n{authorization}\r\n")
                .as_bytes(),
        )?;
        let status = status_of(&read_head(&tunnel)?)
            .ok_or_else(|| io::Error::other("the proxy's answer is not HTTP"))?;
        Ok(if (200..300).contains(&status) { Ok(tunnel) } else { Err(status) })
    }

    fn dial(&self) -> io::Result<TcpStream> {
        let stream = self.url.socket_addrs(|| None).and_then(|addresses| relay::dial(&addresses));
        stream.map_err(|error| io::Error::other(format!("the proxy is unreachable: {error}")))
    }
}

/// Passes on exactly one request, addressed by us: on a proxy's connection, a second could name any host.
fn forward_one_request(mut client: &TcpStream, proxy: &Proxy, host: &Host) -> io::Result<()> {
    let (head, body_length) =
        readdress(&read_head(client)?, host, &proxy.authorization).ok_or_else(|| {
            io::Error::other("the proxy allows no tunnel to port 80, and this request needs one")
        })?;
    let mut proxy = proxy.dial()?;
    proxy.write_all(&head)?;
    io::copy(&mut client.take(body_length), &mut proxy)?;
    io::copy(&mut proxy, &mut client).map(drop)
}

/// The head to send to the proxy, and the length of its body. `None` if the request is not a plain one.
pub fn readdress(head: &[u8], host: &Host, authorization: &str) -> Option<(Vec<u8>, u64)> {
    let mut headers = room_for_headers(head);
    let mut request = Request::new(&mut headers);
    // Bare line ends can end a head early, with a second request behind it.
    if request.parse(head) != Ok(Status::Complete(head.len())) {
        return None;
    }
    let (method, path, version) = (request.method?, request.path?, request.version?);
    // TRACE would echo our credentials.
    if !["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"].contains(&method) || !path.starts_with('/') {
        return None;
    }
    let mut sent = format!("{method} http://{host}{path} HTTP/1.{version}\r\nHost: {host}\r\n").into_bytes();
    let mut body_length = None;
    for Header { name, value } in request.headers {
        match &*name.to_ascii_lowercase() {
            "transfer-encoding" => return None,
            "content-length" => body_length = Some(str::from_utf8(value).ok()?.parse::<u64>().ok()?),
            "host" | "connection" | "proxy-connection" | "proxy-authorization" | "expect" => {}
            _ => sent.extend([name.as_bytes(), b": ", value, b"\r\n"].concat()),
        }
    }
    let length = body_length.map(|length| format!("Content-Length: {length}\r\n")).unwrap_or_default();
    sent.extend(format!("{length}{authorization}Connection: close\r\n\r\n").bytes());
    Some((sent, body_length.unwrap_or(0)))
}

/// No header of the answer is used, so a proxy may be careless with them.
pub fn status_of(head: &[u8]) -> Option<u16> {
    let mut headers = room_for_headers(head);
    let mut response = Response::new(&mut headers);
    let mut parser = ParserConfig::default();
    parser
        .ignore_invalid_headers_in_responses(true)
        .allow_multiple_spaces_in_response_status_delimiters(true);
    parser.parse_response(&mut response, head).ok().and(response.code)
}

/// One for each line, so that the only limit is on the head's length.
fn room_for_headers(head: &[u8]) -> Vec<Header<'_>> {
    vec![EMPTY_HEADER; head.iter().filter(|&&byte| byte == b'\n').count()]
}

/// A byte at a time, since what follows the head is not ours to consume.
fn read_head(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    stream.set_read_timeout(Some(HANDSHAKE_TIME))?;
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        if head.len() == MAX_HEAD_BYTES {
            return Err(io::Error::other("the HTTP head is too long"));
        }
        stream.read_exact(&mut byte)?;
        head.extend(byte);
    }
    stream.set_read_timeout(None)?;
    Ok(head)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    fn readdressed(head: &[u8]) -> Option<(Vec<u8>, u64)> {
        readdress(head, &Host::Name("a.example".into()), "Proxy-Authorization: ours\r\n")
    }

    #[test]
    fn a_proxy_is_written_with_or_without_a_scheme_a_port_and_a_user() {
        for (variable, host, port, credentials) in [
            ("proxy.example", "proxy.example", 80, None),
            ("proxy.example:3128", "proxy.example", 3128, None),
            ("HTTP://192.0.2.1:8080/", "192.0.2.1", 8080, None),
            ("http://[2001:db8::1]", "[2001:db8::1]", 80, None),
            ("me:p%40ss@[2001:db8::1]:3128", "[2001:db8::1]", 3128, Some("me:p@ss")),
            ("http://me:12#/?@3@proxy.example", "proxy.example", 80, Some("me:12#/?@3")),
        ] {
            let Proxy { url, authorization } = Proxy::parse(variable).unwrap();
            assert_eq!((url.host_str(), url.port_or_known_default()), (Some(host), Some(port)), "{variable}");
            let encoded = credentials.map(|text| base64::engine::general_purpose::STANDARD.encode(text));
            let expected = encoded.map(|encoded| format!("Proxy-Authorization: Basic {encoded}\r\n"));
            assert_eq!(authorization, expected.unwrap_or_default());
        }
    }

    #[test]
    fn an_unusable_proxy_is_named_without_its_password() {
        for (variable, cause) in [
            ("socks5://me:hidden@proxy.example", "only an http:// proxy"),
            ("http://me:hidden@proxy.example:99999", "invalid port"),
            ("http://me:hidden@", "empty host"),
        ] {
            let message = Proxy::parse(variable).err().unwrap().to_string();
            assert!(message.contains(cause) && !message.contains("hidden"), "{message}");
        }
    }

    #[test]
    fn a_request_gets_our_address_and_credentials_and_keeps_its_other_bytes() {
        let head =
            b"POST /a?b HTTP/1.0\r\nHOST: b.example\r\nProxy-Authorization: theirs\r\nX-Name:caf\xe9\r\n\
                     Connection: keep-alive\r\nExpect: 100-continue\r\ncontent-length: 5 \r\n\r\n";
        let sent = b"POST http://a.example/a?b HTTP/1.0\r\nHost: a.example\r\nX-Name: caf\xe9\r\n\
                     Content-Length: 5\r\nProxy-Authorization: ours\r\nConnection: close\r\n\r\n";
        assert_eq!(readdressed(head), Some((sent.into(), 5)));

        let many = "A: b\r\n".repeat(10_000);
        let (sent, _) = readdressed(format!("GET / HTTP/1.1\r\n{many}\r\n").as_bytes()).unwrap();
        assert!(String::from_utf8(sent).unwrap().contains(&many));
    }

    #[test]
    fn a_request_that_is_not_plain_is_not_passed_on() {
        for head in [
            "TRACE / HTTP/1.1",
            "GET http://b.example/ HTTP/1.1",
            "GET @b.example/ HTTP/1.1",
            "GET / HTTP/1.1\n\nGET http://b.example/ HTTP/1.1",
            "GET / HTTP/1.1\r\nA: b\rHost: b.example",
            "GET / HTTP/1.1\r\nA: b\r\n Host: b.example",
            "GET / HTTP/1.1\r\nno colon",
            "POST / HTTP/1.1\r\nTransfer-Encoding: chunked",
            "POST / HTTP/1.1\r\nTransfer-Encoding : chunked",
            "POST / HTTP/1.1\r\nContent-Length: -1",
            "",
        ] {
            assert_eq!(readdressed(format!("{head}\r\n\r\n").as_bytes()), None, "{head:?}");
        }
    }

    #[test]
    fn a_status_is_read_whatever_the_headers_are_like() {
        assert_eq!(status_of(b"HTTP/1.0 200\r\n\r\n"), Some(200));
        assert_eq!(status_of(b"HTTP/1.1  407 Who?\r\nVia : x\r\n folded\r\nno colon\r\n\r\n"), Some(407));
        assert_eq!(status_of(b"SMTP 200 ready\r\n\r\n"), None);
    }

    #[test]
    fn a_head_is_read_to_its_end_and_no_further_than_the_limit() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (receiver, _) = listener.accept().unwrap();
        let sending = std::thread::spawn(move || {
            sender.write_all(&[b"first\r\n\r\nsecond\r\n\r\n", &[b'x'; MAX_HEAD_BYTES][..]].concat())
        });
        assert_eq!(read_head(&receiver).unwrap(), b"first\r\n\r\n");
        assert_eq!(read_head(&receiver).unwrap(), b"second\r\n\r\n");
        assert_eq!(read_head(&receiver).unwrap_err().to_string(), "the HTTP head is too long");
        sending.join().unwrap().unwrap();
    }
}
