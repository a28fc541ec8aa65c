//! Codex. A profile's file lies over its settings, and `-c KEY=VALUE` over both.

use serde_json::{Value, json};

use super::{Key, Route, Wrapping, in_plain_text, lay_over, no_key, read, renewed_login, values_of};
use crate::{Client, Error, Terminal};

const KEY: &str = "OPENAI_API_KEY";
/// Its own sandbox cannot nest. The others would only be denied.
const SETTINGS: [&str; 3] =
    ["sandbox_mode=\"danger-full-access\"", "check_for_update_on_startup=false", "analytics.enabled=false"];

pub(crate) fn wrap(terminal: &Terminal, arguments: &[String]) -> Result<Wrapping, Error> {
    let (mut wrapping, places) = (Wrapping::default(), Client::Codex.places(terminal));
    let mut settings = wrapping.read_settings(places.server_file.clone())?;
    if let Some(profile) = values_of(arguments, ["-p", "--profile"]).last() {
        lay_over(
            &mut settings,
            wrapping.read_settings(places.folder.join(format!("{profile}.config.toml")))?,
        );
    }
    for (key, value) in values_of(arguments, ["-c", "--config"]).filter_map(|setting| setting.split_once('='))
    {
        // What is not TOML is a string.
        let parsed = toml::from_str(&format!("{key}={value}"))
            .or_else(|_| toml::from_str(&format!("{key}={}", json!(value))));
        lay_over(&mut settings, parsed.unwrap_or(Value::Null));
    }
    let mut chosen = Vec::from(SETTINGS.map(String::from));
    let name = settings["model_provider"].as_str().unwrap_or("openai");
    let provider = &settings["model_providers"][name];
    match provider["base_url"].as_str() {
        Some(_) if provider.get("experimental_bearer_token").is_some() => {
            wrapping.obstruct(in_plain_text(&places.server_file.display().to_string(), "that env_key names"))
        }
        Some(url) => match provider["env_key"]
            .as_str()
            .map(|variable| Key::of(terminal, variable).ok_or(variable))
            .transpose()
        {
            Ok(key) => wrapping.routes.push(Route { url: url.into(), key }),
            Err(variable) => wrapping.obstruct(no_key(variable)),
        },
        None if name == "openai" => {
            let login = read(&places.folder.join("auth.json"))?;
            let value = terminal.variable("CODEX_API_KEY").or(login[KEY].as_str()).or(terminal.variable(KEY));
            if value.is_none() {
                wrapping.obstruct(if login["tokens"].is_object() {
                    renewed_login("a ChatGPT account", KEY)
                } else {
                    no_key(KEY)
                });
            }
            let url = settings["openai_base_url"].as_str().or(terminal.variable("OPENAI_BASE_URL"));
            let url = url.unwrap_or("https://api.openai.com/v1");
            wrapping.add_route(url, Key::new(KEY, value));
            // Its own entry for OpenAI takes a key only from its file of logins.
            let own = format!(
                "model_providers.stockade={{name=\"OpenAI\",base_url={},env_key=\"{KEY}\"}}",
                json!(url)
            );
            chosen
                .extend([own, "model_provider=\"stockade\"".into()].into_iter().filter(|_| value.is_some()));
        }
        None => wrapping.obstruct(format!(
            "Its provider {name} has no base_url in {}. Give it one, and an env_key.",
            places.server_file.display()
        )),
    }
    wrapping.arguments = chosen.into_iter().flat_map(|setting| ["-c".into(), setting]).collect();
    wrapping.resume = "resume --last";
    Ok(wrapping)
}
