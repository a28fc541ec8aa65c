//! Pulling from a registry, by OCI's distribution protocol.

mod access;
mod credentials;
mod http;
mod retry;

use std::ffi::{OsStr, OsString};
use std::sync::{Mutex, OnceLock};

use reqwest::header::{ACCEPT, CONTENT_RANGE, HeaderMap, HeaderValue, RANGE};
use reqwest::{Response, StatusCode, Url};
use serde_json::Value;

use super::{Intake, Source};
use crate::error::{Error, Result, quoted};
use crate::limits::MAX_MANIFEST_BYTES;
use crate::oci::{Descriptor, Digest, Document, media};
use crate::progress::Progress;
use crate::reference::{DOCKER_HUB, Name, Version};
use access::Access;
use http::{Http, Request, is_loopback};
use retry::{Failure, with_retries};

const DOCKER_HUB_HOST: &str = "registry-1.docker.io";
const MAX_ERROR_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
struct Environment<'a>(&'a [(OsString, OsString)]);

impl<'a> Environment<'a> {
    /// An empty one counts as unset.
    fn get(self, name: &str) -> Option<&'a OsStr> {
        self.0.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| &**value)
    }
}

pub(super) struct Registry<'a> {
    name: &'a Name,
    http: Http<'a>,
    /// The repository's, over HTTPS.
    secure_url: Url,
    /// The same, once it is known whether a registry on this machine has TLS.
    url: OnceLock<Url>,
    access: Mutex<Access>,
}

impl<'a> Registry<'a> {
    pub fn new(
        name: &'a Name,
        environment: &'a [(OsString, OsString)],
        progress: &'a Progress,
    ) -> Result<Self> {
        let host = if name.registry == DOCKER_HUB { DOCKER_HUB_HOST } else { &name.registry };
        let secure_url = Url::parse(&format!("https://{host}/v2/{}/", name.repository))
            .map_err(|error| Error::Invalid(format!("{host} is no host ({error})")))?;
        let http = Http::new(Environment(environment), is_loopback(&secure_url), progress)?;
        Ok(Self { name, http, secure_url, url: OnceLock::new(), access: Mutex::default() })
    }

    fn url(&self) -> Result<&Url, Failure> {
        if !is_loopback(&self.secure_url) {
            return Ok(&self.secure_url);
        }
        if let Some(url) = self.url.get() {
            return Ok(url);
        }
        // Plain HTTP is tried first, since a server without TLS may wait for ever on a handshake. One with it
        // hangs up, or answers 400.
        let plain = Url::parse(&format!("http://{}/v2/{}/", self.name.registry, self.name.repository));
        let plain = plain.map_err(|error| Error::Invalid(error.to_string()))?;
        let answers =
            |url: &Url| self.http.send(Request::get(join(url, "/v2/")?)).map(|answer| answer.status());
        let url = match answers(&plain) {
            Ok(StatusCode::BAD_REQUEST) => self.secure_url.clone(),
            Ok(_) => plain,
            Err(failure) => match answers(&self.secure_url) {
                Ok(_) => self.secure_url.clone(),
                Err(lasting @ Failure::Lasting(_)) => return Err(lasting),
                Err(_) => return Err(failure),
            },
        };
        Ok(self.url.get_or_init(|| url))
    }

    /// Logs in when it is asked to. It gives only a response that has the content.
    fn get(&self, path: &str, headers: HeaderMap) -> Result<Response, Failure> {
        let url = join(self.url()?, path)?;
        let send = |authorization| {
            self.http.send(Request { headers: headers.clone(), authorization, ..Request::get(url.clone()) })
        };
        let sent = self.authorization();
        let mut response = send(sent.clone())?;
        // A host that the registry has pointed to is owed no login.
        let is_own = |response: &Response| response.url().origin() == url.origin();
        if response.status() == StatusCode::UNAUTHORIZED && is_own(&response) {
            response = send(Some(self.log_in(response.headers(), sent)?))?;
        }
        match response.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT => Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if is_own(&response) => {
                Err(self.turned_away(&self.explain(response)).into())
            }
            StatusCode::NOT_FOUND if path == format!("manifests/{}", self.name.version) => {
                let said = self.explain(response);
                Err(Error::NotFound(format!("there is no such image: {said}. Check its name and its tag"))
                    .into())
            }
            _ => Err(self.failure(response)),
        }
    }

    fn failure(&self, response: Response) -> Failure {
        let wait =
            response.headers().get("retry-after").and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        match (response.status().as_u16(), self.explain(response)) {
            (408 | 429 | 500 | 502..=504 | 520..=529, cause) => {
                Failure::Passing { cause, wait_seconds: wait }
            }
            (_, cause) => Error::Registry(cause).into(),
        }
    }

    /// Who answered what. The rest of the URL is left out, since it may hold a signature.
    fn explain(&self, response: Response) -> String {
        let answer = format!("{} answered {}", http::host(response.url()), response.status());
        let body = self.http.read(response, "its answer", MAX_ERROR_BYTES).unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        match [&body["errors"][0]["message"], &body["details"]].into_iter().find_map(Value::as_str) {
            Some(message) => format!("{answer} ({})", quoted(message)),
            None => answer,
        }
    }

    /// Goes on from what `intake` has.
    fn continue_copy(&self, blob: &Descriptor, intake: &mut Intake) -> Result<(), Failure> {
        let is_document = media::DOCUMENTS.contains(&&*blob.media_type);
        let (folder, mut headers) =
            if is_document { ("manifests", accepted()) } else { ("blobs", HeaderMap::new()) };
        let received = intake.received();
        if received > 0 && received == blob.size {
            return Ok(());
        }
        if received > 0 {
            headers.extend(HeaderValue::from_str(&format!("bytes={received}-")).map(|range| (RANGE, range)));
        }
        let mut response = self.get(&format!("{folder}/{}", blob.digest), headers)?;
        // A server may send more than was asked for, most often all of it.
        let start = match response.status() {
            StatusCode::PARTIAL_CONTENT => range_start(response.headers()),
            _ => Some(0),
        };
        let mut repeated = start.and_then(|start| received.checked_sub(start)).ok_or_else(|| {
            Error::Registry(format!(
                "{} sent another part of a blob than it was asked for",
                self.name.registry
            ))
        })?;
        while let Some(piece) = self.http.piece(&mut response)? {
            let piece = piece.as_ref();
            let known = repeated.min(piece.len() as u64);
            repeated -= known;
            intake.take(&piece[known as usize..])?;
        }
        // With no length in the response, a connection that breaks looks like its end.
        if intake.received() < blob.size && !response.headers().contains_key("content-length") {
            return Err(Failure::passing(format!("{} sent less than a blob's size", self.name.registry)));
        }
        Ok(())
    }
}

impl Source for Registry<'_> {
    fn top(&self) -> Result<Vec<u8>> {
        let (json, announced) = with_retries(self.http.progress, || {
            let response = self.get(&format!("manifests/{}", self.name.version), accepted())?;
            let announced = response.headers().get("docker-content-digest");
            let announced = announced.and_then(|digest| digest.to_str().ok()?.parse().ok());
            Ok((self.http.read(response, "its manifest", MAX_MANIFEST_BYTES)?, announced))
        })?;
        let expected = if let Version::Digest(digest) = self.name.version { Some(digest) } else { announced };
        match (expected, Digest::of(&json)) {
            (Some(expected), actual) if expected != actual => match Document::parse(&json) {
                // The digest of the oldest format is not that of its bytes.
                Err(old @ Error::Unsupported(_)) => Err(old),
                _ => {
                    Err(Error::Corrupt(format!("the manifest {expected} is corrupt: its digest is {actual}")))
                }
            },
            _ => Ok(json),
        }
    }

    fn copy(&self, blob: &Descriptor, intake: &mut Intake) -> Result<()> {
        with_retries(self.http.progress, || {
            let before = intake.received();
            self.continue_copy(blob, intake).map_err(|failure| match failure {
                Failure::Passing { .. } if intake.received() > before => Failure::Interrupted,
                failure => failure,
            })
        })
    }
}

fn join(url: &Url, path: &str) -> Result<Url> {
    url.join(path).map_err(|error| Error::Invalid(error.to_string()))
}

fn accepted() -> HeaderMap {
    HeaderValue::from_str(&media::DOCUMENTS.join(", ")).into_iter().map(|types| (ACCEPT, types)).collect()
}

fn range_start(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()
}
