//! One request to a model, in any of the wire formats.

mod anthropic;
mod chat;
mod conversation;
mod failure;
mod fields;
mod reply;
mod responses;
mod usage;

use futures_util::StreamExt;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Response, Url};
use serde_json::Value;
use sse_stream::SseStream;
use stockade_api::{ErrorCode, Refusal};
use stockade_toolbox::Toolbox;

use crate::destinations::{Destinations, objection};
use crate::http::{self, root_cause};
use crate::secrets::Secrets;
use crate::{Api, Model};
pub(crate) use conversation::{Conversation, Message, ToolOutput, ToolSpec};
pub(crate) use failure::{Failure, Remedy};
pub(crate) use reply::{Block, Call, Content, Reply, Stop};

const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 16 << 10;

/// Where requests go.
pub(crate) fn endpoint(model: &Model) -> Option<Url> {
    if let Some(whole) = &model.endpoint {
        return http::parse_url(whole);
    }
    let (provider, route) = match model.api {
        Api::Anthropic => ("https://api.anthropic.com", "messages"),
        Api::OpenAi => ("https://api.openai.com", "chat/completions"),
        Api::OpenAiResponses => ("https://api.openai.com", "responses"),
    };
    let mut url = http::parse_url(model.base_url.as_deref().unwrap_or(provider))?;
    let path = match url.path().trim_end_matches('/') {
        // Gemini's holds its version. A version earlier in a path proves nothing: gateways have their own.
        base if base.ends_with("/v1beta/openai") => format!("{base}/{route}"),
        base => format!("{}/v1/{route}", base.trim_end_matches("/v1")),
    };
    url.set_path(&path);
    Some(url)
}

/// Adds one event of a stream to the reply.
pub(crate) fn absorb(api: Api, reply: &mut Reply, event: &Value) -> Result<(), Failure> {
    match api {
        Api::Anthropic => anthropic::absorb(reply, event),
        Api::OpenAi => chat::absorb(reply, event),
        Api::OpenAiResponses => responses::absorb(reply, event),
    }
}

pub(crate) struct Client {
    pub model: Model,
    /// Holds the API key alone.
    pub key: Secrets,
    key_name: String,
    http: reqwest::Client,
    url: Url,
}

impl Client {
    pub fn new(model: &Model, toolbox: &Toolbox, destinations: &Destinations) -> Result<Self, Refusal> {
        let misconfigured = |message: String| Refusal::new(ErrorCode::InvalidConfig, message);
        let (usual, header, prefix) = match model.api {
            Api::Anthropic => ("ANTHROPIC_API_KEY", "x-api-key", ""),
            Api::OpenAi | Api::OpenAiResponses => ("OPENAI_API_KEY", "authorization", "Bearer "),
        };
        let (key_name, mut key) = (model.key_env.as_deref().unwrap_or(usual).to_owned(), Secrets::default());
        let url = endpoint(model).ok_or_else(|| misconfigured("The model's URL is unusable.".into()))?;
        if !destinations.allow(Some(&url), model.key_env.as_deref()) {
            let cause = objection(&url.origin().ascii_serialization(), model.key_env.as_deref());
            return Err(Refusal::new(ErrorCode::NotPermitted, format!("Nothing ran: {cause}.")));
        }
        let (value, mut headers) = (key.read(toolbox, &key_name), HeaderMap::new());
        if !value.is_empty() && destinations.allow(Some(&url), Some(&key_name)) {
            let mut value = HeaderValue::from_str(&format!("{prefix}{value}")).map_err(|_| {
                misconfigured(format!("{key_name} holds a character that cannot be sent. Set it again."))
            })?;
            value.set_sensitive(true);
            headers.insert(header, value);
        } else if model.key_env.is_some() || model.base_url.is_none() && model.endpoint.is_none() {
            return Err(misconfigured(format!(
                "There is no API key. Set {key_name}, or name another variable as key_env."
            )));
        }
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        if model.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        // A redirect would take the key elsewhere.
        let http = http::client(&url, headers, Policy::none()).map_err(|cause| misconfigured(cause + "."))?;
        Ok(Self { model: model.clone(), key, key_name, http, url })
    }

    /// Changes what is asked for, or how reasoning goes back, if that may be what the server complains of.
    /// Servers differ in this, and a gateway hides which one answers. Returns whether anything has changed.
    pub fn revise(&self, conversation: &mut Conversation, complaint: &str) -> bool {
        if complaint.contains("thinking") && conversation.reverse_stale_reasoning() {
            return true;
        }
        let refused = match self.model.api {
            Api::Anthropic => Vec::new(),
            Api::OpenAi => chat::refused_fields(conversation, complaint),
            Api::OpenAiResponses => responses::refused_fields(complaint),
        };
        let before = conversation.withdrawn_fields.len();
        conversation.withdrawn_fields.extend(refused);
        conversation.withdrawn_fields.len() > before
    }

    pub async fn send(
        &self,
        conversation: &Conversation,
        cap: u64,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let body = match self.model.api {
            Api::Anthropic => anthropic::request(&self.model, conversation, cap),
            Api::OpenAi => chat::request(&self.model, &self.url, conversation, cap),
            Api::OpenAiResponses => responses::request(&self.model, conversation, cap),
        };
        reply.cap = cap;
        let response =
            self.http.post(self.url.clone()).body(body.to_string()).send().await.map_err(|error| {
                let (is_unsent, origin) = (error.is_connect(), self.url.origin().ascii_serialization());
                Failure {
                    cause: format!("{origin} did not answer: {}", root_cause(&error)),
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
            let cause =
                format!("the model's server sent {kind:.60} and not a stream. Check the URL and the API");
            return Err(Failure { may_be_billed: kind.contains("json"), ..Failure::midway(cause) });
        }
        let mut received = 0;
        let bytes = response.bytes_stream().map(|chunk| {
            received += chunk.as_ref().map_or(0, |chunk| chunk.len());
            let chunk = chunk.map_err(|error| std::io::Error::other(root_cause(&error)));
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
                    let event = serde_json::from_str(&self.key.mask(data));
                    absorb(self.model.api, reply, &event.map_err(|_| early("an event is not JSON"))?)?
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
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        // Before it is cut short, which could leave part of the key.
        let body = self.key.mask(&String::from_utf8_lossy(&body));
        Failure::rejected(
            response.status().as_u16(),
            response.headers(),
            body,
            self.model.api,
            &self.key_name,
        )
    }
}

#[test]
fn a_base_url_gets_a_version_unless_it_ends_in_one() {
    for (base, path) in [
        ("http://h", "/v1/chat/completions"),
        ("http://h/v1/", "/v1/chat/completions"),
        ("http://h/openai", "/openai/v1/chat/completions"),
        ("http://h/v1/account/openai", "/v1/account/openai/v1/chat/completions"),
        ("http://h/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("http://h/v1beta/openai/v1", "/v1beta/openai/v1/chat/completions"),
    ] {
        let model = Model { base_url: Some(base.into()), ..Model::new(Api::OpenAi, "m") };
        assert_eq!(endpoint(&model).unwrap().path(), path);
    }
}
