//! Which servers a flow may have Stockade call, and which variables each may be sent.

use std::str::FromStr;

use reqwest::Url;

use crate::http::parse_url;
use crate::spec::variables::is_name;

/// Written `URL`, or `NAME@URL` if it may be sent that variable. Only the scheme, host and port count.
#[derive(Debug, Clone)]
pub struct AllowedServer {
    pub variable: Option<String>,
    url: Url,
}

impl FromStr for AllowedServer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (variable, url) = match text.trim().split_once('@') {
            Some((name, url)) if is_name(name) => (Some(name.into()), url),
            _ => (None, text.trim()),
        };
        let url = parse_url(url).filter(|url| url.username().is_empty() && url.password().is_none());
        let url = url.ok_or("give a URL or NAME@URL, such as LLM_KEY@https://llm.example.com")?;
        match url.path() == "/" && url.query().is_none() {
            true => Ok(Self { variable, url }),
            false => Err("a whole server is allowed, so give its URL without a path"),
        }
    }
}

#[derive(Debug, Clone)]
pub enum Destinations {
    /// For a flow that its user runs with their own keys.
    Any,
    /// For a worker, which runs other people's flows.
    Only(Vec<AllowedServer>),
}

impl Destinations {
    /// These, and each provider's own server for its usual key.
    pub fn of_worker(mut allowed: Vec<AllowedServer>) -> Self {
        let usual = ["ANTHROPIC_API_KEY@https://api.anthropic.com", "OPENAI_API_KEY@https://api.openai.com"];
        allowed.extend(usual.into_iter().flat_map(str::parse));
        Self::Only(allowed)
    }

    /// With no `url`, whether any server may get the variable.
    pub(crate) fn allow(&self, url: Option<&Url>, variable: Option<&str>) -> bool {
        let Self::Only(allowed) = self else { return true };
        allowed.iter().any(|server| {
            url.is_none_or(|url| url.origin() == server.url.origin())
                && variable.is_none_or(|name| server.variable.as_deref() == Some(name))
        })
    }

    /// The variables that some server may get.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let allowed = if let Self::Only(allowed) = self { &allowed[..] } else { &[] };
        allowed.iter().filter_map(|server| server.variable.as_deref())
    }
}

/// Why a worker refuses, and how its owner could allow it.
pub(crate) fn objection(server: &str, variable: Option<&str>) -> String {
    let (what, prefix) = match variable {
        Some(name) => (format!("send {name} to"), format!("{name}@")),
        None => ("call".into(), String::new()),
    };
    format!("the worker may not {what} {server}. Start it with `--allow-server {prefix}{server}`")
}

#[test]
fn a_variable_goes_only_to_the_very_origin_that_it_is_allowed_for() {
    let allowed =
        ["KEY@https://llm.example.com", " http://127.0.0.1:8080/ "].map(|text| text.parse().unwrap());
    let destinations = Destinations::of_worker(allowed.into());
    for (url, variable, expected) in [
        ("https://LLM.example.com:443/v1/messages", Some("KEY"), true),
        ("https://llm.example.com/", None, true),
        ("https://api.openai.com/v1/responses", Some("OPENAI_API_KEY"), true),
        ("http://127.0.0.1:8080/v1", None, true),
        ("http://127.0.0.1:8080/v1", Some("KEY"), false),
        ("http://llm.example.com/", Some("KEY"), false),
        ("https://llm.example.com:8443/", Some("KEY"), false),
        ("https://llm.example.com@other.example/", Some("KEY"), false),
        ("https://llm.example.com.other.example/", Some("KEY"), false),
        ("https://api.openai.com/", Some("ANTHROPIC_API_KEY"), false),
        ("http://169.254.169.254/", None, false),
    ] {
        assert_eq!(destinations.allow(Some(&url.parse().unwrap()), variable), expected, "{url} {variable:?}");
    }
    for unfit in ["llm.example.com", "KEY@", "https://user@llm.example.com", "https://llm.example.com/v1"] {
        assert!(unfit.parse::<AllowedServer>().is_err(), "{unfit}");
    }
}
