//! opencode. A model is named `PROVIDER/MODEL`, and with none it takes any provider that has a key.

use serde_json::Value;

use super::{Key, Route, Wrapping, in_plain_text, lay_over, no_key, read, renewed_login, values_of};
use crate::{Error, Terminal};

/// Each with its API, and the variable in which opencode looks for its key.
const PROVIDERS: [(&str, &str, &str); 9] = [
    ("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    ("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    ("google", "https://generativelanguage.googleapis.com", "GOOGLE_GENERATIVE_AI_API_KEY"),
    ("groq", "https://api.groq.com", "GROQ_API_KEY"),
    ("mistral", "https://api.mistral.ai", "MISTRAL_API_KEY"),
    ("openai", "https://api.openai.com", "OPENAI_API_KEY"),
    ("opencode", "https://opencode.ai", "OPENCODE_API_KEY"),
    ("openrouter", "https://openrouter.ai", "OPENROUTER_API_KEY"),
    ("xai", "https://api.x.ai", "XAI_API_KEY"),
];

pub(crate) fn wrap(terminal: &Terminal, arguments: &[String]) -> Result<Wrapping, Error> {
    let (mut wrapping, mut settings) = (Wrapping::default(), Value::Null);
    let usual =
        ["opencode.json", "opencode.jsonc"].map(|name| terminal.config_home.join("opencode").join(name));
    for file in usual.into_iter().chain(terminal.variable("OPENCODE_CONFIG").map(Into::into)) {
        lay_over(&mut settings, wrapping.read_settings(file)?);
    }
    let logins = read(&terminal.folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json"))?;
    let route = |name| route(name, &settings["provider"][name]["options"], &logins[name], terminal);

    let model = values_of(arguments, ["-m", "--model"]).last().or(settings["model"].as_str());
    match model.and_then(|model| model.split('/').next()).map(route) {
        Some(Ok(route)) => wrapping.routes.push(route),
        Some(Err(obstacle)) => wrapping.obstruct(obstacle),
        None => wrapping.routes.extend(PROVIDERS.iter().flat_map(|(name, ..)| route(name))),
    }
    if wrapping.routes.is_empty() {
        wrapping.obstruct(no_key("of your provider, such as ANTHROPIC_API_KEY"));
    }
    // It has a list of models of its own.
    wrapping.variables.extend(
        ["OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH"].map(|name| (name, "1".into())),
    );
    wrapping.resume = "--continue";
    Ok(wrapping)
}

/// The error is an obstacle.
fn route(name: &str, options: &Value, login: &Value, terminal: &Terminal) -> Result<Route, String> {
    let known = PROVIDERS.iter().find(|(known, ..)| *known == name);
    let url = options["baseURL"]
        .as_str()
        .and_then(|url| variable_in(url).map_or(Some(url), |name| terminal.variable(name)));
    let unknown = || {
        format!(
            "The host of its provider {name} is not known. Give that a baseURL in its settings, and \"apiKey\": \"{{env:NAME}}\"."
        )
    };
    let url = url.or(known.map(|(_, url, _)| *url)).ok_or_else(unknown)?.into();
    let literal = || {
        in_plain_text(
            &format!("its settings, as provider.{name}.options.apiKey"),
            "NAME, with \"{env:NAME}\" there",
        )
    };
    let named = options["apiKey"].as_str().map(|key| variable_in(key).ok_or_else(literal)).transpose()?;
    let Some(variable) = named.or(known.map(|(.., variable)| *variable)) else {
        let advice = format!(
            "Its login to {name} has no variable. Give that provider \"apiKey\": \"{{env:NAME}}\" in its settings."
        );
        return if login.is_null() { Ok(Route { url, key: None }) } else { Err(advice) };
    };
    let stored = login["key"].as_str().filter(|_| login["type"] == "api" && named.is_none());
    let other_name = || terminal.variable("GEMINI_API_KEY").filter(|_| name == "google");
    match Key::new(variable, stored.or(terminal.variable(variable)).or_else(other_name)) {
        None if login["type"] == "oauth" => Err(renewed_login(&format!("an account at {name}"), variable)),
        None => Err(no_key(variable)),
        key => Ok(Route { url, key }),
    }
}

fn variable_in(setting: &str) -> Option<&str> {
    setting.strip_prefix("{env:")?.strip_suffix('}')
}
