//! What each `secret:` and `http:` permission does here.

use stockade_api::name_some;
use stockade_policy::{Config, Permission};

use super::Findings;
use crate::host::Toolbox;

pub(super) fn describe(toolbox: &Toolbox, config: &Config, is_confined: bool, findings: &mut Findings) {
    for permission in config.allow.iter().filter(|permission| !permission.is_denied_secret(&config.deny)) {
        let value = permission.variable().and_then(|name| toolbox.variable(name));
        match (permission, value) {
            (Permission::Secret(_) | Permission::GateSecret(..), None) => {
                findings.no(format!("{permission}: Stockade has no such variable"))
            }
            (Permission::Secret(_), _) => {
                findings.yes(format!("{permission}: passed on, and masked in output"))
            }
            (Permission::GateSecret(..) | Permission::Http(_), _) if !is_confined => {
                findings.no(format!("{permission}: there is no gate outside the sandbox"))
            }
            (Permission::GateSecret(name, _), _) if config.allows(&Permission::Secret(name.clone())) => {
                findings
                    .no(format!("{permission}: secret:{name} hands commands the value itself. Remove that"))
            }
            (Permission::GateSecret(..), Some(value)) => {
                match toolbox.files_that_tell(config, &value.to_string_lossy(), &[]).unwrap_or_default() {
                    none if none.is_empty() => findings.yes(format!(
                        "{permission}: commands get a placeholder, and the gate adds the value"
                    )),
                    files => findings.no(format!(
                        "{permission}: commands can read the value in {}. Add read:FILE to `deny`",
                        name_some(&files)
                    )),
                }
            }
            _ => {}
        }
    }
}
