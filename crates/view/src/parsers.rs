//! What reads outside input, for the fuzzer.

pub use crate::layout::agents::gpg::option as gpg_option;
pub use crate::layout::agents::ssh::settings as ssh_settings;
