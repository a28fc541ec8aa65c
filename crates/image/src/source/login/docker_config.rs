//! Docker's `config.json`, and Podman's `auth.json`, which has the same form.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::Deserialize;

use crate::reference::{DOCKER_HUB, normal_registry};

/// What Docker stores its own registry's login under.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// It has no `Debug`, so that it cannot end in a log.
#[derive(Clone, PartialEq, Eq)]
pub enum Login {
    Password {
        user: String,
        password: String,
    },
    /// OAuth 2's refresh token, which is traded for a token.
    IdentityToken(String),
    /// It is sent to the registry as it is.
    RegistryToken(String),
}

/// What a file has for one registry.
#[derive(PartialEq, Eq)]
pub struct Saved {
    /// The program to ask first, and the server to ask it about. Its name has no slash.
    pub helper: Option<(String, String)>,
    pub login: Option<Login>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    auths: Option<BTreeMap<String, Auth>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Auth {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

/// The error never quotes the file.
pub fn saved_login(json: &[u8], registry: &str, repository: &str) -> Result<Saved, String> {
    let json = if json.trim_ascii().is_empty() { b"{}" } else { json };
    let Config { auths, creds_store, cred_helpers } = serde_json::from_slice(json)
        .map_err(|error| format!("it is not valid at line {}, column {}", error.line(), error.column()))?;
    let closeness = |key: &str| closeness(key, registry, repository);
    let auths = auths.into_iter().flatten().filter_map(|(key, auth)| Some((closeness(&key)?, auth)));
    let auth = auths.max_by_key(|(closeness, _)| *closeness).map(|(_, auth)| auth);

    // An empty name exempts this registry from the general store.
    let own_helper = cred_helpers.into_iter().flatten().find(|(key, _)| closeness(key).is_some());
    let helper = own_helper.map(|(_, name)| name).or(creds_store).filter(|name| !name.is_empty());
    if helper.as_ref().is_some_and(|name| name.contains(['/', '\0'])) {
        return Err("a credential helper's name has a slash".into());
    }
    let server = if registry == DOCKER_HUB { DOCKER_HUB_KEY } else { registry };
    Ok(Saved {
        helper: helper.map(|name| (format!("docker-credential-{name}"), server.into())),
        login: auth.map(Auth::login).transpose()?.flatten(),
    })
}

/// `None` if the key is for something else. Docker may write a URL, and Podman a part of the repository.
fn closeness(key: &str, registry: &str, repository: &str) -> Option<usize> {
    let url = key.strip_prefix("https://").or_else(|| key.strip_prefix("http://"));
    let (host, path) = url.unwrap_or(key).split_once('/').unwrap_or((url.unwrap_or(key), ""));
    let is_within = url.is_some() || std::path::Path::new(repository).starts_with(path);
    (normal_registry(host) == registry && is_within).then(|| if url.is_some() { 0 } else { 1 + path.len() })
}

impl Auth {
    fn login(self) -> Result<Option<Login>, String> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let token = given(self.registrytoken).map(Login::RegistryToken);
        if let Some(token) = token.or(given(self.identitytoken).map(Login::IdentityToken)) {
            return Ok(Some(token));
        }
        let decode = |auth: String| {
            let text =
                String::from_utf8(STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok()?).ok()?;
            text.split_once(':').map(|(user, password)| (user.into(), password.into()))
        };
        let pair = match given(self.auth) {
            Some(auth) => Some(decode(auth).ok_or("this registry's `auth` is not USER:PASSWORD in base64")?),
            None => given(self.username).zip(self.password),
        };
        Ok(pair.map(|(user, password)| Login::Password { user, password }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(json: &str, registry: &str, repository: &str) -> Saved {
        saved_login(json.as_bytes(), registry, repository).unwrap()
    }

    #[test]
    fn the_closest_entry_is_taken_and_never_another_hosts() {
        let json = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "aHViOnA6dw=="},
            "h.test": {"username": "host", "password": "p:w"}, "h.test/team": {"username": "team", "password": "p:w"},
            "h.test:5000": {"auth": "eDo=", "identitytoken": "refresh"}, "empty.test": {}}}"#;
        let user = |user: &str| Some(Login::Password { user: user.into(), password: "p:w".into() });
        for (registry, repository, login) in [
            ("docker.io", "library/a", user("hub")),
            ("h.test", "team/a", user("team")),
            ("h.test", "teams/a", user("host")),
            ("h.test:5000", "a", Some(Login::IdentityToken("refresh".into()))),
            ("h.test.example", "a", None),
            ("empty.test", "a", None),
        ] {
            assert!(
                find(json, registry, repository) == Saved { helper: None, login },
                "{registry}/{repository}"
            );
        }
    }

    #[test]
    fn a_registrys_own_helper_wins_over_the_general_store() {
        let json = r#"{"credsStore": "all", "credHelpers": {"own.test": "own", "none.test": ""}}"#;
        let helper =
            |registry| find(json, registry, "a").helper.map(|(name, server)| format!("{name} {server}"));
        assert_eq!(helper("own.test").unwrap(), "docker-credential-own own.test");
        assert_eq!(helper("docker.io").unwrap(), "docker-credential-all https://index.docker.io/v1/");
        assert_eq!(helper("none.test"), None);
    }

    #[test]
    fn a_broken_file_is_not_quoted() {
        for json in [
            r#"{"auths": "hunter2"}"#,
            r#"{"auths": {"h": {"auth": "hunter2"}}}"#,
            r#"{"credsStore": "../hunter2"}"#,
        ] {
            assert!(saved_login(json.as_bytes(), "h", "a").is_err_and(|cause| !cause.contains("hunter2")));
        }
    }
}
