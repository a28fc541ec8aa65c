use stockade_journal::masker;
use stockade_output::Masker;
use stockade_policy::{Config, secrets};

use crate::host::Toolbox;

/// Masks the secrets that `config` grants, the values that it withholds, and those that the host has named.
pub(crate) fn masker_for(toolbox: &Toolbox, config: &Config) -> Masker {
    let secrets = [&secrets(config, toolbox.environment())[..], &toolbox.masked].concat();
    masker(&secrets, &toolbox.withheld(config))
}
