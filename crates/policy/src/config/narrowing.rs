//! How one session is held to less than the configuration gives. Nothing in it can give more.

use serde::{Deserialize, Serialize};
use stockade_api::v1::SessionTerms;
use stockade_api::{ErrorCode, Mode, Refusal};

use super::settings::Config;
use crate::permission::Permission;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Narrowing {
    pub mode: Option<Mode>,
    /// The only ones of the configuration's permissions that stay.
    pub allow: Option<Vec<Permission>>,
    pub deny: Vec<Permission>,
}

impl From<&Narrowing> for SessionTerms {
    fn from(Narrowing { mode, allow, deny }: &Narrowing) -> Self {
        let written = |all: &Vec<Permission>| all.iter().map(ToString::to_string).collect();
        Self { mode: *mode, allow: allow.as_ref().map(written), deny: written(deny), ttl_ms: None }
    }
}

impl Narrowing {
    /// Refuses what `config` does not give, which the session would otherwise lack in silence.
    ///
    /// A permission must be one of its very entries. One that only seems to lie within another can give more: a path
    /// may be a link, and a host that is named may have a private address, which a wildcard does not reach.
    pub fn check(&self, config: &Config) -> Result<(), Refusal> {
        let mode = self.mode.unwrap_or(config.mode);
        let problem = if mode > config.mode {
            format!("the mode {mode} is wider than {}. Leave `mode` out", config.mode)
        } else if let Some(lacking) =
            self.allow.iter().flatten().find(|wanted| !config.allow.contains(wanted))
        {
            let held: Vec<String> = config.allow.iter().map(ToString::to_string).collect();
            format!(
                "`allow` can only choose among the permissions that the host gives ({:.1000}), and {:.200} is not one. \
                 Ask whoever runs the server for it",
                if held.is_empty() { "none".into() } else { held.join(", ") },
                lacking.to_string()
            )
        } else if mode == Mode::FullAccess && (self.allow.is_some() || !self.deny.is_empty()) {
            "nothing enforces `allow` or `deny` in full-access mode. Ask for the workspace mode too".into()
        } else {
            return Ok(());
        };
        Err(Refusal::new(ErrorCode::NotPermitted, format!("No session was made: {problem}.")))
    }

    /// Both at once.
    #[must_use]
    pub fn and(&self, further: &Self) -> Self {
        let new_denials = further.deny.iter().filter(|denied| !self.deny.contains(denied));
        Self {
            mode: self.mode.into_iter().chain(further.mode).min(),
            allow: match &self.allow {
                Some(own) => Some(further.keep(own.clone())),
                None => further.allow.clone(),
            },
            deny: self.deny.iter().chain(new_denials).cloned().collect(),
        }
    }

    /// Doing it again changes nothing but what has been added since.
    pub fn apply(&self, config: &mut Config) {
        if *self == Self::default() {
            return;
        }
        config.mode = self.mode.map_or(config.mode, |mode| mode.min(config.mode));
        if self.allow.is_some() || !self.deny.is_empty() {
            config.mode = config.mode.min(Mode::Workspace);
        }
        for rule in &mut config.rules {
            (rule.permissions, rule.escalate) = (self.keep(std::mem::take(&mut rule.permissions)), false);
        }
        let kept = self.keep(config.allow.clone());
        // Such a permission also keeps its variable from commands, so it stays and is denied.
        let is_gates = |each: &Permission| matches!(each, Permission::GateSecret(..));
        config.allow.retain(|each| kept.contains(each) || is_gates(each));
        config.saved.retain(|each| config.allow.contains(each));
        for denied in config.allow.iter().filter(|each| !kept.contains(each)).chain(&self.deny) {
            if !config.deny.contains(denied) {
                config.deny.push(denied.clone());
            }
        }
    }

    /// Those of `held` that stay.
    fn keep(&self, held: Vec<Permission>) -> Vec<Permission> {
        let Some(chosen) = &self.allow else { return held };
        let kept: Vec<Permission> = held.iter().filter(|each| chosen.contains(each)).cloned().collect();
        // Without the `http:` that stood beside it, a secret would be good for every request.
        let is_needed = |each: &Permission| {
            chosen.iter().any(|secret| {
                secret.is_narrowed_by(std::slice::from_ref(each)) && !secret.is_narrowed_by(&kept)
            })
        };
        let needed: Vec<Permission> = held.into_iter().filter(is_needed).collect();
        [kept, needed].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(texts: &[&str]) -> Vec<Permission> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    fn choosing(texts: &[&str]) -> Narrowing {
        Narrowing { allow: Some(all(texts)), ..Narrowing::default() }
    }

    #[test]
    fn what_only_seems_to_lie_within_a_permission_is_refused_and_never_given() {
        let config = Config { allow: all(&["net:*", "write:/data"]), ..Config::default() };
        assert_eq!(choosing(&["net:*"]).check(&config), Ok(()));
        for wider in ["net:inner.example", "write:/data/link", "read:/data/../home", "kernel:userns"] {
            assert_eq!(choosing(&[wider]).check(&config).unwrap_err().code, ErrorCode::NotPermitted);
            assert_eq!(choosing(&[wider]).keep(config.allow.clone()), []);
        }
    }

    #[test]
    fn a_secret_keeps_the_rules_for_its_requests() {
        let [secret, get, post] = ["secret:T@a.example", "http:GET:a.example/x", "http:POST:a.example/x"];
        let held = all(&[secret, get, post, "http:GET:b.example/"]);
        assert_eq!(choosing(&[secret]).keep(held.clone()), all(&[secret, get, post]));
        assert_eq!(choosing(&[secret, get]).keep(held), all(&[secret, get]));
    }

    #[test]
    fn a_secret_that_was_not_chosen_is_neither_added_nor_inherited() {
        let mut config = Config { allow: all(&["secret:PLAIN@a.example"]), ..Config::default() };
        choosing(&[]).apply(&mut config);
        assert!(crate::NetworkPolicy::new(&config.allow, &config.deny).is_closed());
        assert_eq!(Vec::from_iter(config.gate_variables()), ["PLAIN"]);
    }

    #[test]
    fn a_second_narrowing_gives_back_nothing() {
        let first =
            Narrowing { mode: Some(Mode::ReadOnly), deny: all(&["read:/a"]), ..choosing(&["net:a.example"]) };
        let second =
            Narrowing { mode: Some(Mode::Workspace), ..choosing(&["net:a.example", "net:b.example"]) };
        assert_eq!(first.and(&second), first);
        assert_eq!(first.and(&Narrowing::default()), first);
    }
}
