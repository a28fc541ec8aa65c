//! The `WWW-Authenticate` header.

use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    /// A token is to be had at `realm`.
    Bearer {
        realm: String,
        service: Option<String>,
        scope: Option<String>,
    },
}

impl Challenge {
    /// A header may offer several. A token is preferred, since that can be had with no login.
    pub fn parse(header: &str) -> Option<Self> {
        let mut offers: Vec<(String, BTreeMap<String, String>)> = Vec::new();
        let mut rest = header;
        while let Some(start) = rest.find(|character| !matches!(character, ' ' | '\t' | ',')) {
            let word;
            (word, rest) = split_before(&rest[start..], &[' ', '\t', ',', '=']);
            match rest.trim_start().strip_prefix('=') {
                Some(after) => {
                    let value;
                    (value, rest) = split_value(after.trim_start());
                    offers.last_mut()?.1.insert(word.to_ascii_lowercase(), value);
                }
                None => offers.push((word.to_ascii_lowercase(), BTreeMap::new())),
            }
        }
        let bearer = offers.iter().filter(|(scheme, _)| scheme == "bearer").find_map(|(_, parameters)| {
            let get = |name| parameters.get(name).cloned();
            Some(Self::Bearer { realm: get("realm")?, service: get("service"), scope: get("scope") })
        });
        bearer.or_else(|| offers.iter().any(|(scheme, _)| scheme == "basic").then_some(Self::Basic))
    }
}

fn split_before<'a>(text: &'a str, ends: &[char]) -> (&'a str, &'a str) {
    text.split_at(text.find(ends).unwrap_or(text.len()))
}

fn split_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = split_before(text, &[' ', '\t', ',']);
        return (value.into(), rest);
    };
    let (mut value, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next().filter(|character| *character != '"') {
        value.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    (value, characters.as_str())
}

#[test]
fn quotes_hide_commas_and_a_token_is_preferred() {
    let header =
        r#"Basic realm="a, Bearer realm=b", bearer Realm = "https://h/\"t", service=s,scope="r:a:pull,push""#;
    let (realm, service, scope) = (r#"https://h/"t"#.into(), Some("s".into()), Some("r:a:pull,push".into()));
    assert_eq!(Challenge::parse(header), Some(Challenge::Bearer { realm, service, scope }));
    assert_eq!(Challenge::parse(r#"Bearer, BASIC realm="x"#), Some(Challenge::Basic));
    assert_eq!(["", "Negotiate abc==", "=", "realm=x"].map(Challenge::parse), [const { None }; 4]);
}
