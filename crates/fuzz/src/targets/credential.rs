//! A header gets a secret's value only in place of its placeholder, plain or within a Basic login.

use base64::prelude::{BASE64_STANDARD, Engine};
use stockade_gate::parsers::Credentials;
use stockade_policy::GateSecret;

use crate::input::text;

const PLACEHOLDER: &str = "stockade-T-placeholder";

pub fn check(input: &[u8]) {
    let secret = GateSecret { name: "T".into(), value: "<value>".into() };
    let credentials = Credentials::new([secret].into_iter(), Vec::new());
    let expected = text(input).contains(PLACEHOLDER).then(|| text(input).replacen(PLACEHOLDER, "<value>", 1));
    let plain = credentials.filled_header(input);
    assert!(plain.as_deref().map(text) == expected || input.to_ascii_lowercase().starts_with(b"basic "));

    let login = credentials.filled_header(format!("basic {}", BASE64_STANDARD.encode(input)).as_bytes());
    assert_eq!(login.map(|header| text(&BASE64_STANDARD.decode(&header[6..]).unwrap())), expected);
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        format!("Bearer {PLACEHOLDER}").into(),
        format!("me:{PLACEHOLDER}{PLACEHOLDER}").into(),
        "Basic  YTpi ".into(),
    ]
}
