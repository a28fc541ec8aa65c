//! A server that speaks streamable HTTP. Stockade reaches it as it does the model, from outside the sandbox.

use std::collections::BTreeMap;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{StatusCode, Url};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use stockade_api::{ErrorCode, Refusal};
use stockade_policy::{Approvals, Config, Denials, Permission};
use stockade_toolbox::Toolbox;

use crate::destinations::{Destinations, objection};
use crate::secrets::Secrets;
use crate::spec::variables::{self, Piece};
use crate::{Flow, McpServer, http};

const MAX_REDIRECTS: usize = 5;

pub(crate) struct Remote {
    url: Url,
    http: reqwest::Client,
}

impl Remote {
    /// Those that a step uses. The variables that they name are added to `secrets`.
    pub fn all_in(
        flow: &Flow,
        toolbox: &Toolbox,
        destinations: &Destinations,
        secrets: &mut Secrets,
    ) -> Result<BTreeMap<String, Self>, Refusal> {
        let mut remotes = BTreeMap::new();
        for (name, spec) in
            flow.mcp.iter().filter(|(name, _)| flow.steps.iter().any(|step| step.mcp.contains(name)))
        {
            let Some(url) = &spec.url else { continue };
            let refusal =
                |code, cause| Refusal::new(code, format!("Nothing ran: for the MCP server {name}, {cause}."));
            // By its URL as written, which holds no secret.
            let check = |filled: Option<&Url>| {
                let mut needed = spec.variables().map(Some).chain([None]);
                let lacking = needed.find(|&variable| !destinations.allow(filled, variable));
                let server =
                    http::parse_url(url).map_or("URL".into(), |url| url.origin().ascii_serialization());
                lacking.map_or(Ok(()), |variable| {
                    Err(refusal(ErrorCode::NotPermitted, objection(&server, variable)))
                })
            };
            check(None)?;
            let remote = Self::new(url, spec, toolbox, secrets)
                .map_err(|cause| refusal(ErrorCode::InvalidConfig, cause))?;
            check(Some(&remote.url))?;
            if let Some(cause) = remote.objection(&toolbox.config()?, toolbox) {
                return Err(refusal(ErrorCode::NotPermitted, secrets.mask(&cause)));
            }
            remotes.insert(name.clone(), remote);
        }
        Ok(remotes)
    }

    fn new(url: &str, spec: &McpServer, toolbox: &Toolbox, secrets: &mut Secrets) -> Result<Self, String> {
        let mut fill = |text: &str| -> Result<String, String> {
            let value = |piece| match piece {
                Piece::Text(text) => Ok(text.into()),
                Piece::Variable(name) => Some(secrets.read(toolbox, name))
                    .filter(|value| !value.is_empty())
                    .ok_or_else(|| format!("a variable has no value. Set {name}")),
            };
            variables::split(text).into_iter().flatten().map(value).collect()
        };
        let url = http::parse_url(&fill(url)?)
            .ok_or("`url` must start with http:// or https:// once its variables are filled in")?;
        let mut headers = HeaderMap::new();
        for (name, value) in &spec.headers {
            let unfit =
                || format!("the header {name} holds a character that cannot be sent. Set its variable again");
            let mut value = HeaderValue::try_from(fill(value)?).map_err(|_| unfit())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| unfit())?, value);
        }
        // Many servers redirect to add a slash. Any other origin must not get the headers.
        let origin = url.origin();
        let redirects = Policy::custom(move |attempt| {
            let keeps_body =
                matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            match keeps_body && attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS
            {
                true => attempt.follow(),
                false => attempt.error("it redirects elsewhere. Give the final address as `url`"),
            }
        });
        Ok(Self { http: http::client(&url, headers, redirects)?, url })
    }

    /// The model's calls go there, so a policy that would stop a local server's must stop these.
    fn objection(&self, config: &Config, toolbox: &Toolbox) -> Option<String> {
        if config.approvals == Approvals::Always {
            return Some(
                r#"calls to a `url` cannot be put to a person, and approvals = "always". Give it a `command` instead"#.into(),
            );
        }
        let (host, port) =
            (self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or_default());
        let denials = Denials::new(&config.deny, toolbox.workspace(), None);
        // A host that no permission can name is still covered by a denial of all.
        let needed =
            format!("net:{host}:{port}").parse().or_else(|_| format!("net:*:{port}").parse::<Permission>());
        if needed.is_ok_and(|needed| denials.forbid(&needed)) {
            return Some(format!("`deny` forbids net:{host}:{port}"));
        }
        let call = format!("http:POST:{host}:{port}{}", self.url.path());
        call.parse().is_ok_and(|call| denials.forbid(&call)).then(|| format!("`deny` forbids {call}"))
    }

    pub fn transport(&self) -> StreamableHttpClientTransport<reqwest::Client> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str());
        StreamableHttpClientTransport::with_client(self.http.clone(), config)
    }
}

/// Without the URL, which may hold a secret.
pub fn describe(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => {
            format!("the request failed: {}", http::root_cause(error))
        }
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            "it refused the credentials, or got none. Check its `headers`".into()
        }
        _ => error.error.to_string(),
    }
}
