//! Saved grants, as a person is shown them.

use std::fmt;

use serde::Serialize;
use stockade_api::{Refusal, printable};
use stockade_journal::{GrantScope, saved_grants};
use stockade_policy::{Config, Denials, Permission};

use crate::host::Toolbox;

/// A permission that commands get without asking.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SavedGrant {
    /// Such as `net:example.com`. A path is absolute, with its links resolved.
    pub permission: String,
    /// Which commands get it.
    pub scope: GrantScope,
    /// It opens as much as the whole home folder, or every host.
    pub wide: bool,
    /// The configuration's `deny` forbids it, so it has no effect.
    pub denied: bool,
    #[serde(skip)]
    extent: Option<&'static str>,
}

impl SavedGrant {
    pub(super) fn new(
        toolbox: &Toolbox,
        config: &Config,
        permission: &Permission,
        scope: GrantScope,
    ) -> Self {
        let extent = toolbox.wide_extent(permission);
        let denied = Denials::new(&config.deny, toolbox.workspace(), toolbox.home()).forbid(permission);
        Self { permission: permission.to_string(), scope, wide: extent.is_some(), denied, extent }
    }
}

impl fmt::Display for SavedGrant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, for the {}", printable(&self.permission), self.scope)?;
        if let Some(extent) = self.extent {
            write!(formatter, " (WIDE: {extent})")?;
        }
        if self.denied {
            write!(formatter, " (no effect: `deny` forbids it)")?;
        }
        Ok(())
    }
}

/// Those that apply in the toolbox's session, the workspace's first.
pub fn saved_grants(toolbox: &Toolbox) -> Result<Vec<SavedGrant>, Refusal> {
    let (session, config, mut all) = (toolbox.session()?, toolbox.config()?, Vec::new());
    for scope in saved_grants::SCOPES {
        let saved = saved_grants::load(&session, scope)?;
        all.extend(saved.iter().map(|permission| SavedGrant::new(toolbox, &config, permission, scope)));
    }
    Ok(all)
}
