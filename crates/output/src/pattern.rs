//! Regular expressions that a model wrote.

use regex::bytes::{Regex, RegexBuilder};

/// Bounds the time that compiling one takes.
pub const MAX_PATTERN_BYTES: usize = 16 << 10;

/// A regular expression that runs in linear time. `^` and `$` match at each line.
#[derive(Debug, Clone)]
pub struct Pattern {
    pub(crate) regex: Regex,
    /// Is in every line that matches, and is quicker to look for.
    pub(crate) clue: Option<Regex>,
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err("it is longer than 16 KiB".into());
        }
        let built = RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        built.map(|regex| Self { regex, clue: None }).map_err(|error| regex_fault(&error))
    }

    /// Finds this very text, in any letter case.
    pub fn literal(text: &str) -> Result<Self, String> {
        Self::new(&format!("(?i){}", regex::escape(text)))
    }
}

/// Why a pattern did not compile, in a few words.
pub fn regex_fault(error: &impl std::error::Error) -> String {
    let message = error.to_string();
    // The last line has the cause; those before it draw the whole pattern.
    let cause = message.lines().last().unwrap_or_default();
    format!("{:.200}", cause.trim_start_matches("error: ").trim_end_matches('.'))
}
