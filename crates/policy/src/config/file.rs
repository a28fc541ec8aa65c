//! One configuration file, as written.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::units::{Count, Lifetime, Size, Time};
use super::{Environment, Mode, OnOutputLimit, Pipefail};
use crate::{ErrorCode, Refusal};

#[derive(Debug)]
pub struct ConfigFile {
    pub(super) path: PathBuf,
    pub(super) settings: Settings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    pub mode: Option<Mode>,
    pub backend: Option<Backend>,
    pub approvals: Option<Approvals>,
    pub shell: Option<String>,
    pub pipefail: Option<Pipefail>,
    pub reads: Option<Reads>,
    pub environment: Option<Environment>,
    pub track_changes: Option<bool>,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub limits: LimitSettings,
    pub rules: Vec<toml::Table>,
    pub store: Option<StoreSettings>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LimitSettings {
    pub timeout: Option<Lifetime>,
    pub max_lifetime: Option<Lifetime>,
    pub grace: Option<Time>,
    pub stored_output: Option<Size>,
    pub on_output_limit: Option<OnOutputLimit>,
    pub state: Option<Size>,
    pub memory: Option<Size>,
    pub cpu: Option<Lifetime>,
    pub processes: Option<Count<1>>,
    pub file_size: Option<Size>,
    /// With fewer, a shell cannot start.
    pub open_files: Option<Count<16>>,
}

/// Checked for form only: this version has no file store.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StoreSettings {
    quota: Option<Size>,
    max_file: Option<Size>,
    url: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Backend {
    Auto,
    Namespaces,
    Landlock,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Approvals {
    OnRequest,
    Always,
    Never,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Reads {
    Host,
    Strict,
}

impl ConfigFile {
    pub fn parse(path: &Path, text: &str) -> Result<Self, Refusal> {
        match toml::from_str(text) {
            Ok(settings) => Ok(Self { path: path.into(), settings }),
            Err(error) => {
                // The line is named and not quoted: the file may be a link to something private.
                let start = error.span().map_or(0, |span| span.start);
                let line = text.bytes().take(start).filter(|&byte| byte == b'\n').count() + 1;
                let message = format!(
                    "{}, line {line}: {:.500}. Fix that line, or ask the user to: no command starts until then.",
                    path.display(),
                    error.message()
                );
                Err(Refusal::new(ErrorCode::InvalidConfig, message))
            }
        }
    }
}
