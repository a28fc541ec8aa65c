//! Gemini CLI. Its settings choose the kind of login, and otherwise its variables do.

use super::{Key, Wrapping, no_key, renewed_login};
use crate::{Client, Error, Terminal, files};

const KEY: &str = "GEMINI_API_KEY";

pub(crate) fn wrap(terminal: &Terminal, _: &[String]) -> Result<Wrapping, Error> {
    let (mut wrapping, places) = (Wrapping::default(), Client::Gemini.places(terminal));
    let settings = wrapping.read_settings(places.server_file)?;
    let listed = files::read(&places.folder.join(".env"))?.unwrap_or_default();
    let variable = |name| terminal.variable(name).or_else(|| value_in(&listed, name));

    let by_variable =
        if variable("GOOGLE_GENAI_USE_VERTEXAI") == Some("true") { "vertex-ai" } else { "gemini-api-key" };
    let (key, base, usual) =
        match settings["security"]["auth"]["selectedType"].as_str().unwrap_or(by_variable) {
            "vertex-ai" => ("GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL", "https://aiplatform.googleapis.com"),
            kind => {
                if kind != "gemini-api-key" {
                    wrapping.obstruct(renewed_login(
                        "a Google account",
                        "GEMINI_API_KEY, and choose that with /auth",
                    ));
                }
                (KEY, "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com")
            }
        };
    wrapping.add_route(variable(base).unwrap_or(usual), Key::new(key, variable(key)));
    if wrapping.routes.is_empty() {
        wrapping.obstruct(no_key(key));
    }
    wrapping.variables.extend(variable(base).map(|url| (base, url.into())));
    // Its own sandbox takes a container engine.
    wrapping.variables.push(("GEMINI_SANDBOX", "false".into()));
    wrapping.resume = "--resume";
    Ok(wrapping)
}

/// In a file of `NAME=value` lines.
fn value_in<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once('='));
    let (_, value) = pairs.rfind(|(key, _)| key.trim().trim_start_matches("export ").trim() == name)?;
    value.split_whitespace().next().map(|word| word.trim_matches(['"', '\'']))
}

#[test]
fn a_value_is_found_however_its_line_is_written() {
    for text in ["A=key", "\u{feff}export A = 'key' # mine\r\n", "A=old\n# A=no\nAB=no\nA=\"key\"\n"] {
        assert_eq!(value_in(text, "A"), Some("key"), "{text}");
    }
}
