//! Recognises variables that carry a credential, by name or by the shape of the value.

/// A name holding one of these as a whole word is a credential.
const WORDS: &[&str] = &[
    "AUTH",
    "AUTHORIZATION",
    "BEARER",
    "COOKIE",
    "CREDS",
    "DBPASS",
    "JWT",
    "PASS",
    "PAT",
    "PGPASS",
    "PW",
    "SSHPASS",
    "WEBHOOK",
];

/// So is a name with a word that ends in one of these: `PGPASSWORD`, `npm_config__authToken`.
const ENDINGS: &[&str] = &[
    "ACCESSKEY",
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "SECRETS",
    "TOKEN",
];

/// `KEY` alone is too common: it counts as the last word, or after one of these.
const KEY_KINDS: &[&str] = &["ACCESS", "API", "ENCRYPTION", "PRIVATE", "SIGNING", "SSH"];

/// Prefixes that their issuers give to tokens so that scanners can find them.
const TOKEN_PREFIXES: &[&str] = &[
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "sk-ant-",
    "sk-proj-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
];

/// As connection strings, query strings and headers introduce one.
const FIELDS: &[&str] =
    &["password=", "accountkey=", "token=", "secret=", "api_key=", "apikey=", "authorization:"];

/// A user name as long as this, with no password, is a key.
const KEY_AS_USER: usize = 20;

pub(super) fn is_credential(name: &str, value: &str) -> bool {
    names_a_credential(name) || holds_a_credential(value)
}

fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|w| !w.is_empty()).collect();
    words.iter().any(|word| WORDS.contains(word) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
        || words.windows(2).any(|pair| matches!(pair[1], "KEY" | "KEYS") && KEY_KINDS.contains(&pair[0]))
        // Git's numbered setting names: without them it refuses to start.
        || (matches!(words[..], [_, .., "KEY" | "PWD"]) && !name.starts_with("GIT_CONFIG_KEY_"))
}

pub(super) fn holds_a_credential(value: &str) -> bool {
    let lowered = value.to_ascii_lowercase();
    value.contains("PRIVATE KEY-----")
        || TOKEN_PREFIXES.iter().any(|prefix| value.starts_with(prefix))
        || FIELDS.iter().any(|field| lowered.contains(field))
        || value.split("://").skip(1).any(url_holds_a_credential)
}

fn url_holds_a_credential(after_scheme: &str) -> bool {
    let url = after_scheme.split_whitespace().next().unwrap_or_default();
    let Some((before, _)) = url.rsplit_once('@') else { return false };
    match before.split_once(':') {
        // People leave a `/` in a password unescaped. After a port number it starts the path.
        Some((user, password)) => {
            let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
            !user.contains('/') && !password.is_empty() && !is_port
        }
        None => !before.contains('/') && before.len() >= KEY_AS_USER,
    }
}

#[cfg(test)]
mod tests {
    use super::is_credential;

    #[test]
    fn credentials_are_known_by_name() {
        for name in [
            "X_TOKEN",
            "DB_PASSWORD",
            "PGPASSWORD",
            "SSHPASS",
            "CHAT_WEBHOOK_URL",
            "MYSQL_PWD",
            "OPENAI_API_KEY",
            "API_KEY_2",
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "STRIPE_KEY",
            "SSH_AUTH_SOCK",
            "npm_config__authToken",
            "github_token",
        ] {
            assert!(is_credential(name, "x"), "{name}");
        }
    }

    #[test]
    fn credentials_are_known_by_value() {
        for value in [
            "postgres://app:hunter2@db/app",
            "redis://:hunter2@cache",
            "postgres://app:hun/ter2@db/app",
            "https://a.example/?token=hunter2",
            "https://0123456789abcdef0123456789abcdef@errors.example/1",
            "https://a.example/simple https://me:pw@b.example/simple",
            "Server=db;Password=hunter2",
            "-----BEGIN OPENSSH PRIVATE KEY-----",
        ] {
            assert!(is_credential("SETTING", value), "{value}");
        }
    }

    #[test]
    fn harmless_variables_stay() {
        for name in [
            "TOKENIZERS_PARALLELISM",
            "PWD",
            "PATH",
            "GIT_AUTHOR_NAME",
            "KEYTIMEOUT",
            "MAX_TOKENS",
            "GIT_CONFIG_KEY_0",
        ] {
            assert!(!is_credential(name, "x"), "{name}");
        }
        for value in ["http://proxy:3128", "ssh://git@host:22/repo", "http://host:80/@scope/name"] {
            assert!(!is_credential("SETTING", value), "{value}");
        }
    }
}
