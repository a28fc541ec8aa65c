//! Recognises variables that carry a credential, by name or by the shape of the value.

/// A name holding one of these as a whole word is a credential.
const WORDS: &[&str] = &["AUTH", "AUTHORIZATION", "BEARER", "COOKIE", "CREDS", "JWT", "PASS", "PAT", "PW"];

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

fn holds_a_credential(value: &str) -> bool {
    let lowered = value.to_ascii_lowercase();
    value.contains("PRIVATE KEY-----")
        || TOKEN_PREFIXES.iter().any(|prefix| value.starts_with(prefix))
        || ["password=", "accountkey=", "authorization:"].iter().any(|field| lowered.contains(field))
        || value.split("://").skip(1).any(url_holds_a_credential)
}

fn url_holds_a_credential(after_scheme: &str) -> bool {
    let authority = after_scheme.split(['/', ' ', '\n']).next().unwrap_or_default();
    authority.rsplit_once('@').is_some_and(|(user, _)| {
        user.split_once(':').is_some_and(|(_, password)| !password.is_empty())
            || TOKEN_PREFIXES.iter().any(|prefix| user.starts_with(prefix))
    })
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
