use stockade_journal::masker;
use stockade_output::Masker;
use stockade_policy::{Config, secrets};

use crate::host::Toolbox;

/// Masks the secrets that `config` grants, the values that it withholds, and those that the host has named.
pub(crate) fn masker_for(toolbox: &Toolbox, config: &Config) -> Masker {
    let secrets = [&secrets(config, toolbox.environment())[..], &toolbox.masked].concat();
    masker(&secrets, &toolbox.withheld(config))
}

/// Whether a job's output would have some of this masked. Without a configuration to go by, it may.
pub fn holds_secret(toolbox: &Toolbox, words: &[&str]) -> bool {
    let Ok(config) = toolbox.config() else { return true };
    let masker = masker_for(toolbox, &config);
    words.iter().any(|word| masker.holds_secret(word.as_bytes()))
}
