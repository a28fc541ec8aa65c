//! A request's path, read in both the narrowest and the widest way in which a server might.

use percent_encoding::percent_decode_str;

/// How many times a path may have been percent-encoded.
const MAX_ENCODINGS: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestPath {
    /// Without its `.` and `..`. This is what the server gets.
    normal: String,
    /// Its segments as the standard has them.
    strict: Vec<String>,
    /// As a server has them that decodes first, takes `\` for `/`, drops empty ones, and cuts off parameters.
    loose: Vec<String>,
}

impl RequestPath {
    /// `path` has no query. The error says why servers would disagree about it.
    pub fn parse(path: &str) -> Result<Self, &'static str> {
        let mut segments = Vec::new();
        let mut given = path.strip_prefix('/').ok_or("it does not start with `/`")?.split('/').peekable();
        while let Some(segment) = given.next() {
            match segment {
                "." => {}
                // Some servers drop the empty segment first, and so go one further up.
                ".." if segments.last() == Some(&"") => return Err("it has `//` before `..`"),
                ".." => drop(segments.pop()),
                _ => segments.push(segment),
            }
            segments.extend((matches!(segment, "." | "..") && given.peek().is_none()).then_some(""));
        }
        let normal = format!("/{}", segments.join("/"));
        let is_escape =
            |rest: &str| rest.get(..2).is_some_and(|two| two.bytes().all(|byte| byte.is_ascii_hexdigit()));
        if !normal.split('%').skip(1).all(is_escape) {
            return Err("it has a `%` that starts no escape");
        }
        let strict = segments.iter().map(|segment| decode(segment)).collect::<Result<_, _>>()?;
        let decoded = (0..MAX_ENCODINGS).try_fold(normal.clone(), |text, _| decode(&text))?;
        if decode(&decoded)? != decoded || decoded.contains(char::is_control) {
            return Err("it is encoded over and over, or holds a control character");
        }
        let loose = decoded
            .split(['/', '\\', '?', '#'])
            .filter_map(|segment| segment.split(';').next())
            .map(str::trim);
        let loose: Vec<String> = loose.filter(|segment| !segment.is_empty()).map(String::from).collect();
        if loose.iter().any(|segment| segment.bytes().all(|byte| byte == b'.') && segment.len() <= 2) {
            return Err("it has a `.` or a `..` in disguise");
        }
        Ok(Self { normal, strict, loose })
    }

    pub fn as_str(&self) -> &str {
        &self.normal
    }

    /// Without any `/` at its end.
    pub(super) fn to_prefix(&self) -> &str {
        self.normal.trim_end_matches('/')
    }

    /// Whether it lies at or below `prefix` for every server.
    pub(super) fn is_surely_below(&self, prefix: &Self) -> bool {
        let strict = prefix.strict.strip_suffix(&[String::new()]).unwrap_or(&prefix.strict);
        self.strict.starts_with(strict) && self.loose.starts_with(&prefix.loose)
    }

    /// Whether it does for any, one that ignores letter case included.
    pub(super) fn may_be_below(&self, prefix: &Self) -> bool {
        let is_same = |(own, other): (&String, &String)| own.to_lowercase() == other.to_lowercase();
        self.loose.len() >= prefix.loose.len() && self.loose.iter().zip(&prefix.loose).all(is_same)
    }
}

fn decode(text: &str) -> Result<String, &'static str> {
    percent_decode_str(text).decode_utf8().map(Into::into).map_err(|_| "it is not UTF-8")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RequestPath {
        RequestPath::parse(text).unwrap()
    }

    #[test]
    fn dots_are_resolved_and_all_else_stays_as_it_was_sent() {
        for (given, normal) in [
            ("/", "/"),
            ("/a/./b/../c", "/a/c"),
            ("/../a/..", "/"),
            ("/a/b/..", "/a/"),
            ("/a%2Fb//c;d/", "/a%2Fb//c;d/"),
        ] {
            assert_eq!(path(given).as_str(), normal);
        }
    }

    #[test]
    fn what_servers_disagree_about_is_refused() {
        let all = r"* a /a/%2e%2e/b /a/.%2E /a/..%2fb /a/..;/b /a\..\b /a/%252e%252e /a//../b /a/..%20/b /a%00 /a%0d /a% /a%zz /%c0%ae /%25252525";
        for given in all.split(' ') {
            assert!(RequestPath::parse(given).is_err(), "{given}");
        }
    }

    #[test]
    fn a_grant_needs_every_reading_and_a_denial_only_one() {
        for (given, expected) in [
            ("/repos/acme", [true, true]),
            ("/repos/acme/", [true, true]),
            ("/repos/%61cme/a%2Fb;c", [true, true]),
            ("/repos/other/../acme/x", [true, true]),
            ("/repos/acme2", [false, false]),
            ("/repos", [false, false]),
            ("/repos/acme/../other", [false, false]),
            ("/repos/ACME", [false, true]),
            ("//repos///acme", [false, true]),
            ("/repos%2facme", [false, true]),
            ("/repos/acme%2Fx", [false, true]),
            ("/repos;v=1/acme;x", [false, true]),
            ("/repos/%2561cme", [false, true]),
        ] {
            for prefix in [path("/repos/acme"), path("/repos/acme/")] {
                assert_eq!(
                    [path(given).is_surely_below(&prefix), path(given).may_be_below(&prefix)],
                    expected,
                    "{given}"
                );
            }
            assert!(path(given).is_surely_below(&path("/")));
        }
    }
}
