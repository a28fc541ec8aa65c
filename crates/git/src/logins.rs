//! Takes the passwords and tokens out of a configuration file that is to leave the machine.

use crate::config::{BadConfig, Change, Key, Settings, edit};

pub fn without_logins(text: &[u8]) -> Result<Vec<u8>, BadConfig> {
    let settings = Settings::parse(text)?;
    let change = |key: &Key| {
        let is_login = ["credential", "http", "sendemail"].contains(&&*key.section)
            || key.subsection.as_deref().is_some_and(|url| without_user(url) != url);
        let before = settings.values(key).to_vec();
        let after =
            before.iter().filter(|_| !is_login).map(|value| value.as_deref().map(without_user)).collect();
        Change { key: key.clone(), before, after }
    };
    let changes: Vec<Change> =
        settings.keys().map(change).filter(|change| change.before != change.after).collect();
    if changes.is_empty() { Ok(text.into()) } else { edit(text, &changes) }
}

/// A token is often given as the user alone. SSH's user is no secret.
fn without_user(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| !scheme.ends_with("ssh")) else {
        return url.into();
    };
    let host = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host..])
}

#[test]
fn each_usual_place_for_a_token_is_cleared() {
    let text = "[remote \"a\"]\nurl = https://me:TOKEN@host/a@b\n[remote \"b\"]\nurl = ssh://git@host/b\n\
        [http \"https://host/\"]\nextraheader = AUTHORIZATION: basic TOKEN\n[url \"https://TOKEN@host/\"]\ninsteadOf = x\n\
        [credential]\nhelper = !echo password=TOKEN\n[user]\nemail = me@host\n";
    let kept = "[remote \"a\"]\nurl = https://host/a@b\n[remote \"b\"]\nurl = ssh://git@host/b\n[user]\nemail = me@host";
    let cleared = without_logins(text.as_bytes()).unwrap();
    assert!(!String::from_utf8_lossy(&cleared).contains("TOKEN"));
    assert_eq!(Settings::parse(&cleared).unwrap(), Settings::parse(kept.as_bytes()).unwrap());
}
