//! Requests that block, for several threads at once. Each wait ends at a stall, or when the pull is stopped.

use std::error::Error as _;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, NoProxy, Proxy, Response, Url, redirect};
use tokio::runtime::Runtime;

use super::Environment;
use super::retry::Failure;
use crate::error::{Error, Result, quoted};
use crate::limits::check_bytes;
use crate::progress::{Progress, TICK};

/// For a response to begin, and between its pieces.
const STALL: Duration = Duration::from_secs(30);
const CONNECT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 10;

pub(super) struct Http<'a> {
    pub environment: Environment<'a>,
    pub progress: &'a Progress,
    /// Whether the registry is on this machine. No other may send us to what listens there.
    is_local: bool,
    /// By [`Route`]. Each is made when it is needed, since reading the host's certificates takes a while.
    clients: [OnceLock<Result<Client>>; 3],
    runtime: Detached,
}

#[derive(Clone, Copy)]
enum Route {
    Plain,
    LocalTls,
    Tls,
}

pub(super) struct Request {
    pub url: Url,
    pub headers: HeaderMap,
    /// It goes to the origin of `url` alone.
    pub authorization: Option<HeaderValue>,
    /// Makes it a POST, which is not redirected to another origin.
    pub form: Option<String>,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self { url, headers: HeaderMap::new(), authorization: None, form: None }
    }
}

/// A runtime that does not wait, as it ends, for a lookup of a name that hangs.
struct Detached(Option<Runtime>);

impl Drop for Detached {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl<'a> Http<'a> {
    pub fn new(environment: Environment<'a>, is_local: bool, progress: &'a Progress) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
        let runtime = runtime.map_err(|error| Error::Registry(format!("HTTP cannot be set up: {error}")))?;
        Ok(Self {
            environment,
            progress,
            is_local,
            clients: Default::default(),
            runtime: Detached(Some(runtime)),
        })
    }

    /// Follows redirects.
    pub fn send(
        &self,
        Request { url: first, headers, authorization, form }: Request,
    ) -> Result<Response, Failure> {
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let (client, is_first_origin) = (self.client(&url)?, url.origin() == first.origin());
            let mut request = match &form {
                None => client.get(url.clone()),
                Some(form) if is_first_origin => {
                    let request = client.post(url.clone()).body(form.clone());
                    request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                }
                Some(_) => {
                    return Err(Error::Registry(format!(
                        "{} sends a login on to another host",
                        host(&first)
                    ))
                    .into());
                }
            };
            if let Some(authorization) = authorization.as_ref().filter(|_| is_first_origin) {
                request = request.header(AUTHORIZATION, authorization);
            }
            let response = self.wait(&host(&url), async { request.headers(headers.clone()).send().await })?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Error::Registry(format!("{} redirects more than {MAX_REDIRECTS} times", host(&first))).into())
    }

    /// The next of its body.
    pub fn piece(&self, response: &mut Response) -> Result<Option<impl AsRef<[u8]> + use<>>, Failure> {
        self.wait(&host(response.url()), response.chunk())
    }

    pub fn read(&self, mut response: Response, what: &str, limit: u64) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while let Some(piece) = self.piece(&mut response)? {
            body.extend(piece.as_ref());
            check_bytes(what, body.len() as u64, limit)?;
        }
        Ok(body)
    }

    fn wait<T>(&self, host: &str, work: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
        let (mut work, start) = (pin!(work), Instant::now());
        self.runtime.0.as_ref().ok_or(Error::Canceled)?.block_on(async {
            while start.elapsed() < STALL {
                self.progress.check()?;
                if let Ok(outcome) = tokio::time::timeout(TICK, &mut work).await {
                    return outcome.map_err(|error| failure(host, error));
                }
            }
            Err(Failure::passing(format!("{host} sent nothing for {} seconds", STALL.as_secs())))
        })
    }

    fn client(&self, url: &Url) -> Result<&Client> {
        let route = route(url, self.is_local)?;
        self.clients[route as usize].get_or_init(|| self.build(route)).as_ref().map_err(Error::clone)
    }

    fn build(&self, route: Route) -> Result<Client> {
        // A connection for each layer is faster than one that they share, and buffers less.
        let builder = Client::builder().http1_only().no_proxy().redirect(redirect::Policy::none());
        let builder =
            builder.connect_timeout(CONNECT).user_agent(concat!("stockade/", env!("CARGO_PKG_VERSION")));
        let variable = |names: &[&str]| names.iter().find_map(|name| self.environment.get(name)?.to_str());
        let builder = match (route, variable(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"])) {
            (Route::Plain, _) => builder.tls_certs_only([]),
            (Route::Tls, Some(proxy)) => {
                let proxy = Proxy::all(proxy)
                    .map_err(|_| Error::Invalid("HTTPS_PROXY is not a proxy's URL".into()))?;
                builder
                    .proxy(proxy.no_proxy(variable(&["no_proxy", "NO_PROXY"]).and_then(NoProxy::from_string)))
            }
            _ => builder,
        };
        builder.build().map_err(|error| {
            let cause = root_cause(error);
            Error::Registry(format!(
                "HTTPS cannot be set up ({cause}). Install ca-certificates, or set SSL_CERT_FILE"
            ))
        })
    }
}

fn route(url: &Url, is_local: bool) -> Result<Route> {
    match (url.scheme(), is_loopback(url)) {
        ("https", false) => Ok(Route::Tls),
        ("https", true) if is_local => Ok(Route::LocalTls),
        ("http", true) if is_local => Ok(Route::Plain),
        (_, true) if !is_local => {
            Err(Error::Registry(format!("the registry points to {}, which is this machine", host(url))))
        }
        (scheme, _) => Err(Error::Registry(format!(
            "the registry points to {}://{}, and only this machine is asked without HTTPS",
            quoted(scheme),
            host(url)
        ))),
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// With its port.
pub(super) fn host(url: &Url) -> String {
    let name = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| format!("{name:.255}"), |port| format!("{name:.255}:{port}"))
}

fn failure(host: &str, error: reqwest::Error) -> Failure {
    match root_cause(error) {
        cause if cause.contains("certificate") => Error::Registry(format!(
            "{host} is not trusted ({cause}). If its certificate is from your own authority, name that in SSL_CERT_FILE"
        ))
        .into(),
        cause => Failure::passing(format!("the connection to {host} failed ({cause})")),
    }
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |&error| error.source()).last();
    quoted(cause.map_or_else(|| error.to_string(), ToString::to_string))
}

#[test]
fn only_a_registry_on_this_machine_leads_to_plain_http_or_to_this_machine() {
    for (url, from_local, from_remote) in [
        ("https://registry.test/", true, true),
        ("http://registry.test/", false, false),
        ("http://localhost.registry.test/", false, false),
        ("file:///blob", false, false),
        ("http://localhost:5000/", true, false),
        ("https://127.1.2.3/", true, false),
        ("http://[::ffff:127.0.0.1]/", true, false),
    ] {
        let allowed = [true, false].map(|is_local| route(&url.parse().unwrap(), is_local).is_ok());
        assert_eq!(allowed, [from_local, from_remote], "{url}");
    }
}
