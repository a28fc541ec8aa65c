//! The requests that an `http:` permission names.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::network::{Host, NetRule};
use super::request_path::RequestPath;

const MAX_PATH_BYTES: usize = 2048;
/// HTTP's, WebDAV's, and those of caches and Vault. A mistyped one would deny nothing.
const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS TRACE QUERY \
    COPY LOCK MKCOL MOVE PROPFIND PROPPATCH REPORT SEARCH UNLOCK LIST PURGE";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HttpRule {
    /// In capitals. With none, it is about every method.
    methods: Vec<String>,
    pub place: NetRule,
    prefix: Box<RequestPath>,
}

impl HttpRule {
    /// The narrowest that allows this request, if that can be written.
    pub fn for_request(method: &str, place: &NetRule, path: &RequestPath) -> Option<Self> {
        let rule = Self::parse(&format!("{method}:{place}{}", path.as_str())).ok();
        rule.filter(|rule| rule.allows(method, path))
    }

    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "it is written http:METHODS:HOST/PATH, as in http:GET,HEAD:api.example.com/repos or http:*:api.example.com";
        let (methods, rest) = text.split_once(':').filter(|_| !text.contains("://")).ok_or(FORM)?;
        let mut methods: Vec<String> =
            methods.split(',').map(|method| method.trim().to_ascii_uppercase()).collect();
        if methods == ["*"] {
            methods.clear();
        } else if !methods.iter().all(|method| METHODS.split(' ').any(|known| known == method)) {
            return Err(
                "it is written http:METHODS:HOST/PATH, and its methods are `*` or known ones such as GET,POST",
            );
        }
        let (place, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if path.contains(['*', '?', '#']) || path.contains(char::is_whitespace) || path.len() > MAX_PATH_BYTES
        {
            return Err(
                "its path stands for all below it, has no pattern, query or space, and takes up to 2048 bytes",
            );
        }
        let prefix = RequestPath::parse(if path.is_empty() { "/" } else { path })?;
        let prefix =
            RequestPath::parse(Some(prefix.to_prefix()).filter(|path| !path.is_empty()).unwrap_or("/"))?;
        Ok(Self { methods, place: NetRule::parse(place.trim())?, prefix: prefix.into() })
    }

    /// Whether it applies to a secret for this place. With no port, it does on whichever the secret has.
    pub(super) fn narrows(&self, host: &Host, port: u16) -> bool {
        self.place.host.covers(host) && self.place.port.is_none_or(|own| own == port)
    }

    pub(super) fn allows(&self, method: &str, path: &RequestPath) -> bool {
        (self.methods.is_empty() || self.methods.iter().any(|own| own == method))
            && path.is_surely_below(&self.prefix)
    }

    /// Servers answer HEAD as they do GET, so denying the one denies the other.
    pub(super) fn denies(&self, method: &str, path: &RequestPath) -> bool {
        let is_named = |own: &String| {
            own.eq_ignore_ascii_case(method) || own == "GET" && method.eq_ignore_ascii_case("HEAD")
        };
        (self.methods.is_empty() || self.methods.iter().any(is_named)) && path.may_be_below(&self.prefix)
    }

    /// Whether `judge` holds for every request of `other`, wherever that goes.
    pub(super) fn takes_in(&self, other: &Self, judge: fn(&Self, &str, &RequestPath) -> bool) -> bool {
        let any = other.methods.is_empty().then_some("*");
        other.methods.iter().map(String::as_str).chain(any).all(|method| judge(self, method, &other.prefix))
    }
}

impl fmt::Display for HttpRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = if self.methods.is_empty() { "*".into() } else { self.methods.join(",") };
        write!(formatter, "{methods}:{}{}", self.place, self.prefix.as_str())
    }
}

impl TryFrom<String> for HttpRule {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text)
    }
}

impl From<HttpRule> for String {
    fn from(rule: HttpRule) -> Self {
        rule.to_string()
    }
}
