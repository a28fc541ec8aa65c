//! One request to a model, in either wire format.

mod anthropic;
mod conversation;
mod openai;

use std::error::Error;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Response, Url};
use serde_json::Value;
use sse_stream::SseStream;
use stockade_toolbox::{ErrorCode, Refusal, Toolbox};

use crate::{Api, Model, Usage};
pub(crate) use conversation::{Block, Call, Conversation, Message, ToolOutput, ToolSpec};

const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 16 << 10;
/// A shorter key is a placeholder for a local server, and would match ordinary words.
const SHORTEST_KEY: usize = 8;

/// What has arrived so far. It outlives a request that is interrupted.
#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub blocks: Vec<Block>,
    pub stop: Option<Stop>,
    pub usage: Option<Usage>,
    /// Whether `usage` covers all the output.
    pub is_counted: bool,
    /// The stream has ended as it should.
    is_whole: bool,
    /// For each of the stream's own indices, the block that it adds to.
    slots: std::collections::HashMap<u64, usize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Stop {
    Finished,
    ToCallTools,
    CutOff,
    Refused,
    Other(String),
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub cause: String,
    /// The server may have worked on it without telling us.
    pub may_be_billed: bool,
    pub remedy: Remedy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remedy {
    None,
    /// With the wait that the server asked for.
    Retry(Option<Duration>),
    Shorten,
}

impl Failure {
    pub fn midway(cause: String) -> Self {
        Self { cause, may_be_billed: true, remedy: Remedy::None }
    }

    /// An `error` object in the stream.
    fn reported(error: &Value, reply: &Reply) -> Self {
        let text = error.to_string().to_lowercase();
        let is_passing =
            ["overloaded", "api_error", "server_error", "rate_limit"].iter().any(|kind| text.contains(kind))
                || error["code"].as_u64().is_some_and(|code| code == 429 || code >= 500);
        Self {
            cause: format!("the model's server reported an error: {}", message_in(error)),
            may_be_billed: !reply.blocks.is_empty(),
            remedy: if is_passing { Remedy::Retry(None) } else { Remedy::None },
        }
    }
}

pub(crate) fn endpoint(model: &Model) -> Option<Url> {
    let (provider, route) = match model.api {
        Api::Anthropic => ("https://api.anthropic.com", "messages"),
        Api::OpenAi => ("https://api.openai.com", "chat/completions"),
    };
    let mut url = Url::parse(model.base_url.as_deref().unwrap_or(provider).trim()).ok()?;
    url.set_path(&format!("{}/v1/{route}", url.path().trim_end_matches('/').trim_end_matches("/v1")));
    matches!(url.scheme(), "http" | "https").then_some(url)
}

pub(crate) struct Client {
    pub model: Model,
    http: reqwest::Client,
    url: Url,
    key_name: String,
    key: String,
}

impl Client {
    pub fn new(model: &Model, toolbox: &Toolbox) -> Result<Self, Refusal> {
        let misconfigured = |message: String| Refusal::new(ErrorCode::InvalidConfig, message);
        let (usual, header, prefix) = match model.api {
            Api::Anthropic => ("ANTHROPIC_API_KEY", "x-api-key", ""),
            Api::OpenAi => ("OPENAI_API_KEY", "authorization", "Bearer "),
        };
        let key_name = model.key_env.as_deref().unwrap_or(usual).to_owned();
        let key = toolbox.variable(&key_name).unwrap_or_default().to_string_lossy().trim().to_owned();
        let mut headers = HeaderMap::new();
        if !key.is_empty() {
            let mut value = HeaderValue::from_str(&format!("{prefix}{key}")).map_err(|_| {
                misconfigured(format!("{key_name} holds a character that cannot be sent. Set it again."))
            })?;
            value.set_sensitive(true);
            headers.insert(header, value);
        } else if model.key_env.is_some() || model.base_url.is_none() {
            return Err(misconfigured(format!(
                "There is no API key. Set {key_name}, or name another variable as key_env."
            )));
        }
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        if model.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let url = endpoint(model).ok_or_else(|| misconfigured("The base URL is unusable.".into()))?;
        // A redirect would take the key elsewhere, and on a stale connection a request has an unknown cost.
        let mut http =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).pool_max_idle_per_host(0);
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            http = http.no_proxy();
        }
        let http = http.default_headers(headers).connect_timeout(Duration::from_secs(20)).build();
        let http =
            http.map_err(|error| misconfigured(format!("HTTP cannot be set up: {}.", with_causes(error))))?;
        Ok(Self { model: model.clone(), http, url, key_name, key })
    }

    /// Whether this variable would give a command the key.
    fn is_key(&self, name: &str, value: &str) -> bool {
        name == self.key_name || self.key.len() >= SHORTEST_KEY && value.contains(&self.key)
    }

    /// Has commands' output and files masked as they are for a secret.
    pub fn hidden_from(&self, toolbox: &Toolbox) -> Toolbox {
        let toolbox = toolbox.withholding(|name, value| self.is_key(name, value));
        if self.key.len() < SHORTEST_KEY { toolbox } else { toolbox.masking(&self.key_name, &self.key) }
    }

    pub fn without_key(&self, text: &str) -> String {
        if self.key.len() < SHORTEST_KEY {
            text.into()
        } else {
            text.replace(&self.key, &format!("[secret:{}]", self.key_name))
        }
    }

    pub async fn send(
        &self,
        conversation: &Conversation,
        cap: u64,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let (body, absorb): (_, fn(&mut Reply, &Value) -> _) = match self.model.api {
            Api::Anthropic => (anthropic::request(&self.model, conversation, cap), anthropic::absorb),
            Api::OpenAi => (openai::request(&self.model, &self.url, conversation, cap), openai::absorb),
        };
        let response =
            self.http.post(self.url.clone()).body(body.to_string()).send().await.map_err(|error| {
                let (is_unsent, origin) = (error.is_connect(), self.url.origin().ascii_serialization());
                Failure {
                    cause: format!("{origin} did not answer: {}", with_causes(error)),
                    may_be_billed: !is_unsent,
                    remedy: if is_unsent { Remedy::Retry(None) } else { Remedy::None },
                }
            })?;
        if !response.status().is_success() {
            return Err(self.rejection(response).await);
        }
        let kind =
            response.headers().get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if ["text/html", "application/json"].iter().any(|other| kind.starts_with(other)) {
            let cause = format!(
                "the model's server sent {kind:.60} and not a stream. Check the base URL and the API"
            );
            return Err(Failure { may_be_billed: kind.contains("json"), ..Failure::midway(cause) });
        }
        let mut received = 0;
        let bytes = response.bytes_stream().map(|chunk| {
            received += chunk.as_ref().map_or(0, |chunk| chunk.len());
            let chunk = chunk.map_err(|error| std::io::Error::other(with_causes(error)));
            if received > MAX_STREAM_BYTES { Err(std::io::Error::other("it is over 128 MiB")) } else { chunk }
        });
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(bytes));
        let early = |detail: &str| Failure::midway(format!("the model's stream ended early: {detail}"));
        while !reply.is_whole {
            let Some(event) = events.next().await else { break };
            match event.map_err(|error| early(&error.to_string()))?.data.as_deref().map(str::trim) {
                None | Some("") => {}
                Some("[DONE]") => reply.is_whole = true,
                Some(data) => {
                    let event = serde_json::from_str(&self.without_key(data));
                    absorb(reply, &event.map_err(|_| early("an event is not JSON"))?)?
                }
            }
        }
        // Some servers close a complete chat completion without `[DONE]`.
        match reply.stop.is_some() && (reply.is_whole || self.model.api == Api::OpenAi && reply.is_counted) {
            true => Ok(()),
            false => Err(early("the reply is incomplete")),
        }
    }

    async fn rejection(&self, mut response: Response) -> Failure {
        let (status, wait, mut body) = (response.status(), retry_after(response.headers()), Vec::new());
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        // Before it is cut short, which could leave part of the key.
        let text = self.without_key(&String::from_utf8_lossy(&body));
        let error = serde_json::from_str::<Value>(&text).ok().and_then(|body| body.get("error").cloned());
        let is_too_long =
            ["prompt is too long", "context_length", "context_size", "context length", "context limit"];
        let (remedy, advice) = match status.as_u16() {
            429 if text.contains("insufficient_quota") => (Remedy::None, String::new()),
            408 | 429 | 500.. => (Remedy::Retry(wait), String::new()),
            401 | 403 => (Remedy::None, format!(". Check {}", self.key_name)),
            300..=399 | 404 => (Remedy::None, ". Check the base URL, the API and the model's name".into()),
            code if code == 413 || is_too_long.iter().any(|sign| text.contains(sign)) => {
                (Remedy::Shorten, String::new())
            }
            _ => (Remedy::None, String::new()),
        };
        let message = message_in(&error.unwrap_or(text.into()));
        Failure {
            cause: format!("the model's server answered {}: {message}{advice}", status.as_u16()),
            may_be_billed: false,
            remedy,
        }
    }
}

fn message_in(error: &Value) -> String {
    let kind = error["type"].as_str().map(|kind| format!(" ({kind:.60})")).unwrap_or_default();
    format!(
        "{:.500}{kind}",
        error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), String::from).trim()
    )
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

/// The URL is left out, since it may hold a password.
fn with_causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
