//! Puts a secret's value where its placeholder stands in a credential header.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use memchr::memmem;
use stockade_policy::{CREDENTIAL_HEADERS, GateSecret};

/// The secrets of one host.
pub struct Credentials {
    /// Each with its placeholder.
    secrets: Vec<(GateSecret, String)>,
    more_headers: Vec<String>,
}

impl Credentials {
    pub fn new(secrets: impl Iterator<Item = GateSecret>, more_headers: Vec<String>) -> Self {
        Self { secrets: secrets.map(|secret| (secret.clone(), secret.placeholder())).collect(), more_headers }
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.secrets.iter().map(|(secret, _)| &*secret.value)
    }

    /// Returns whether there was any. The error is the name of a header that a value does not fit in.
    pub fn add(&self, headers: &mut HeaderMap) -> Result<bool, String> {
        let mut has_added = false;
        for (name, value) in headers.iter_mut() {
            let is_credential = CREDENTIAL_HEADERS.contains(&name.as_str())
                || self.more_headers.iter().any(|more| more == name.as_str());
            let Some(filled) = is_credential.then(|| self.filled_header(value.as_bytes())).flatten() else {
                continue;
            };
            *value = HeaderValue::from_bytes(&filled).map_err(|_| name.to_string())?;
            // It then stays out of HTTP/2's table, whose compression would tell of it.
            value.set_sensitive(true);
            has_added = true;
        }
        Ok(has_added)
    }

    /// The name of a header that holds a placeholder.
    pub fn left_in<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        headers
            .iter()
            .find(|(_, value)| self.filled(value.as_bytes()).is_some())
            .map(|(name, _)| name.as_str())
    }

    /// `None` if it holds no placeholder.
    pub fn filled_header(&self, value: &[u8]) -> Option<Vec<u8>> {
        let basic = value.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "));
        match basic.and_then(|(_, login)| STANDARD_PAD_INDIFFERENT.decode(login.trim_ascii()).ok()) {
            Some(login) => Some(format!("Basic {}", STANDARD.encode(self.filled(&login)?)).into()),
            None => self.filled(value),
        }
    }

    /// Each placeholder is replaced once, so that no head grows much.
    fn filled(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.secrets.iter().fold(None, |filled: Option<Vec<u8>>, (secret, placeholder)| {
            let text = filled.as_deref().unwrap_or(text);
            let found = memmem::find(text, placeholder.as_bytes());
            found.map(|at| [&text[..at], &secret.value, &text[at + placeholder.len()..]].concat()).or(filled)
        })
    }
}

#[test]
fn only_a_credential_header_gets_the_value() {
    let secret = |name: &str, value: &str| GateSecret { name: name.into(), value: value.into() };
    let credentials = Credentials::new(
        [secret("A", "one"), secret("AB", "two"), secret("C", "a\nb")].into_iter(),
        vec!["x-own".into()],
    );
    let add = |name: &'static str, value: &str| {
        let mut headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        credentials
            .add(&mut headers)
            .map(|has_added| has_added.then(|| headers[name].to_str().unwrap().to_owned()))
    };
    let basic = |login: &str| format!("Basic {}", STANDARD.encode(login));
    assert_eq!(add("authorization", "Bearer stockade-AB-placeholder"), Ok(Some("Bearer two".into())));
    assert_eq!(
        add("authorization", &basic("stockade-A-placeholder:stockade-AB-placeholder")),
        Ok(Some(basic("one:two")))
    );
    assert_eq!(add("x-own", "stockade-A-placeholder"), Ok(Some("one".into())));
    assert_eq!(add("x-api-key", "stockade-C-placeholder"), Err("x-api-key".into()));
    for (name, value) in [
        ("user-agent", "stockade-A-placeholder"),
        ("authorization", "stockade-D-placeholder"),
        ("authorization", "Basic !"),
    ] {
        assert_eq!(add(name, value), Ok(None));
    }
}
