//! An allowed server names a variable only as it was written, and a URL's login never passes for one.

use stockade_flow::AllowedServer;

use crate::input::text;

pub fn check(input: &[u8]) {
    let written = text(input);
    let Ok(AllowedServer { variable: Some(name), .. }) = written.parse() else { return };
    assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'), "{name:?}");
    let url = written.trim().strip_prefix(&format!("{name}@")).unwrap();
    assert!(url.parse::<AllowedServer>().is_ok_and(|server| server.variable.is_none()), "{url:?}");
}

pub fn seeds() -> Vec<Vec<u8>> {
    [
        "LLM_KEY@https://llm.example.com",
        " http://[::1]:80/ ",
        "https://me@llm.example.com",
        "A@B@http://a.example/v1",
    ]
    .map(Vec::from)
    .into()
}
