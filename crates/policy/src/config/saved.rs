//! The permissions that a person has saved, as a part of the configuration.
//!
//! They are in `allow`, so all that obeys the one obeys the other. Only approvals tell them apart: saving a grant
//! must not void the approval of another request.

use super::narrowing::Narrowing;
use super::settings::Config;
use crate::decision::Surroundings;
use crate::permission::Permission;

impl Config {
    /// Their paths are absolute.
    pub fn add_saved(&mut self, saved: impl IntoIterator<Item = Permission>) {
        for permission in saved {
            if !self.allow.contains(&permission) {
                self.allow.push(permission.clone());
                self.saved.push(permission);
            }
        }
    }

    /// Those of the workspace, and then those of the session, which a person has given it in spite of its narrowing.
    pub fn add_all_saved(&mut self, [of_workspace, of_session]: [Vec<Permission>; 2], narrowing: &Narrowing) {
        self.add_saved(of_workspace);
        narrowing.apply(self);
        self.add_saved(of_session);
    }

    /// `allow` as the files and the flags have it.
    pub fn configured_allow(&self) -> impl Iterator<Item = &Permission> {
        self.allow.iter().filter(|permission| !self.saved.contains(permission))
    }

    /// Whether a saved grant gives all that asking for `wanted` would.
    pub fn has_saved(&self, wanted: &Permission, host: &dyn Surroundings) -> bool {
        let is_named = |saved: &Permission| match (saved.place(), wanted.place()) {
            (Some(saved), Some(wanted)) => saved.host == wanted.host,
            _ => saved == wanted,
        };
        let mut containing = self.saved.iter().filter(|saved| saved.contains(wanted)).peekable();
        containing.peek().is_some() && (containing.any(is_named) || !host.must_be_named(wanted))
    }
}
