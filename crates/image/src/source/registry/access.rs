//! Answering a registry's challenge.

use std::sync::{MutexGuard, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{StatusCode, Url};
use serde_json::Value;

use super::Registry;
use super::credentials::{self, Credentials};
use super::http::Request;
use super::retry::Failure;
use crate::error::{Error, Result};
use crate::source::login::{Challenge, Login};

const MAX_TOKEN_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Access {
    /// Looked for only once the registry asks, since a helper may prompt.
    credentials: Option<Credentials>,
    authorization: Option<HeaderValue>,
}

impl Registry<'_> {
    fn access(&self) -> MutexGuard<'_, Access> {
        self.access.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        self.access().authorization.clone()
    }

    /// `refused` is what was sent. When a token expires, the first thread to notice gets the next for all.
    pub(super) fn log_in(
        &self,
        response: &HeaderMap,
        refused: Option<HeaderValue>,
    ) -> Result<HeaderValue, Failure> {
        let mut access = self.access();
        if let Some(newer) = access.authorization.clone().filter(|newer| Some(newer) != refused.as_ref()) {
            return Ok(newer);
        }
        let credentials = match access.credentials.take() {
            Some(known) => known,
            None => credentials::find(self.name, self.http.environment, self.http.progress)?,
        };
        let credentials = &*access.credentials.insert(credentials);
        let offers = Vec::from_iter(response.get_all(WWW_AUTHENTICATE).iter().flat_map(HeaderValue::to_str));
        let authorization = match (Challenge::parse(&offers.join(", ")), &credentials.login) {
            (_, Some(Login::RegistryToken(token))) => header("Bearer", token)?,
            (Some(Challenge::Basic), Some(Login::Password { user, password })) => basic(user, password)?,
            (Some(Challenge::Bearer { realm, service, scope }), _) => {
                self.token(&realm, service, scope, credentials)?
            }
            _ => {
                return Err(self
                    .refusal(&format!("{} asks for a login", self.name.registry), Some(credentials))
                    .into());
            }
        };
        Ok(access.authorization.insert(authorization).clone())
    }

    fn token(
        &self,
        realm: &str,
        service: Option<String>,
        scope: Option<String>,
        credentials: &Credentials,
    ) -> Result<HeaderValue, Failure> {
        let unusable = |what| Error::Registry(format!("the login service of {} {what}", self.name.registry));
        let mut request = Request::get(Url::parse(realm).map_err(|_| unusable("has no valid address"))?);
        let scope = scope.unwrap_or_else(|| format!("repository:{}:pull", self.name.repository));
        let service = service.as_deref().map(|service| ("service", service));
        if let Some(Login::IdentityToken(token)) = &credentials.login {
            // A query has the same encoding as a form.
            let mut form = request.url.clone();
            let grant =
                [("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "stockade")];
            form.query_pairs_mut()
                .clear()
                .extend_pairs(grant)
                .extend_pairs(service)
                .append_pair("scope", &scope);
            request.form = form.query().map(String::from);
        } else {
            let scopes = scope.split(' ').map(|scope| ("scope", scope));
            request.url.query_pairs_mut().extend_pairs(service).extend_pairs(scopes);
        }
        if let Some(Login::Password { user, password }) = &credentials.login {
            request.url.query_pairs_mut().append_pair("account", user);
            request.authorization = Some(basic(user, password)?);
        }

        let response = self.http.send(request)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                return Err(self.refusal(&self.explain(response), Some(credentials)).into());
            }
            _ => return Err(self.failure(response)),
        }
        let answer = self.http.read(response, "the registry's token", MAX_TOKEN_BYTES)?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token =
            ["token", "access_token"].iter().filter_map(|key| answer[key].as_str()).find(|it| !it.is_empty());
        Ok(header("Bearer", token.ok_or_else(|| unusable("gave no token"))?)?)
    }

    pub(super) fn turned_away(&self, answer: &str) -> Error {
        self.refusal(answer, self.access().credentials.as_ref())
    }

    fn refusal(&self, answer: &str, credentials: Option<&Credentials>) -> Error {
        let (registry, tried) =
            (&self.name.registry, credentials.map_or("", |credentials| &credentials.story));
        Error::NotPermitted(format!(
            "{answer}. {tried}If the image exists, log in as a user who may pull it: `docker login {registry}`, \
             `podman login` and `skopeo login` all do"
        ))
    }
}

fn basic(user: &str, password: &str) -> Result<HeaderValue> {
    header("Basic", &STANDARD.encode(format!("{user}:{password}")))
}

fn header(scheme: &str, value: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::from_str(&format!("{scheme} {value}"))
        .map_err(|_| Error::Registry("a token has characters that HTTP cannot carry".into()))?;
    header.set_sensitive(true);
    Ok(header)
}
