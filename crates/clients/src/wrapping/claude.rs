//! Claude Code. The `env` of its settings wins over the environment.

use super::{Key, Wrapping, in_plain_text, no_key, renewed_login};
use crate::{Client, Error, Terminal};

const KEYS: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
const ANY_KEY: &str = "ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN to what `claude setup-token` prints";
const CLOUDS: [&str; 3] = ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_FOUNDRY", "CLAUDE_CODE_USE_VERTEX"];

/// The host's file is hidden, since it can hold a key. Without one it would ask for a login, and whether to use the
/// key, which it knows by its last 20 characters.
const FIRST_START: &str = r#"state=${CLAUDE_CONFIG_DIR:-$HOME}/.claude.json
key=$(printf %s "${ANTHROPIC_API_KEY-}" | tail -c 20 | tr -cd 'A-Za-z0-9_-')
answers='"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["'$key'"]}'
if [ ! -e "$state" ]; then echo "{$answers}" >"$state"
elif ! grep -q hasCompletedOnboarding "$state"; then sed -i "1s/^{\$/{$answers,/" "$state"
fi"#;

pub(crate) fn wrap(terminal: &Terminal, _: &[String]) -> Result<Wrapping, Error> {
    let (mut wrapping, places) = (Wrapping::default(), Client::Claude.places(terminal));
    let file = places.folder.join("settings.json");
    let settings = wrapping.read_settings(file.clone())?;
    let in_settings = |name: &str| settings["env"][name].as_str().filter(|value| !value.is_empty());
    let variable = |name| in_settings(name).or(terminal.variable(name));

    if let Some(cloud) =
        CLOUDS.into_iter().find(|name| variable(name).is_some_and(|on| on != "0" && on != "false"))
    {
        wrapping.obstruct(format!(
            "With {cloud} it logs in with that cloud's own credentials. Unset it, and set {ANY_KEY}."
        ));
    }
    if let Some(name) = KEYS.into_iter().find(|name| in_settings(name).is_some()) {
        wrapping.obstruct(in_plain_text(&file.display().to_string(), name));
    }
    if settings.get("apiKeyHelper").is_some() {
        wrapping.obstruct(format!(
            "The apiKeyHelper in {} would hand the agent the key. Take it out, and set {ANY_KEY}.",
            file.display()
        ));
    }
    let mut keys = Vec::from_iter(KEYS.into_iter().filter_map(|name| Key::of(terminal, name)));
    if keys.is_empty() {
        // Where its login to the console leaves a key.
        keys.extend(Key::new(KEYS[0], super::read(&places.server_file)?["primaryApiKey"].as_str()));
    }
    if keys.is_empty() {
        let has_account = places.folder.join(".credentials.json").exists();
        wrapping.obstruct(if has_account {
            renewed_login("a Claude account", ANY_KEY)
        } else {
            no_key(ANY_KEY)
        });
    }
    let chosen = variable("ANTHROPIC_BASE_URL");
    wrapping.add_route(chosen.unwrap_or("https://api.anthropic.com"), keys);
    wrapping.variables.extend(chosen.map(|url| ("ANTHROPIC_BASE_URL", url.into())));
    // Without the first, it refuses to turn its prompts off for root.
    wrapping
        .variables
        .extend(["IS_SANDBOX", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"].map(|name| (name, "1".into())));
    (wrapping.first_start, wrapping.resume) = (Some(FIRST_START), "--continue");
    Ok(wrapping)
}
