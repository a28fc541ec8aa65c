//! One configuration file, as written.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use sha2::{Digest, Sha256};
use stockade_api::{ErrorCode, Mode, Refusal, keyword};

use super::settings::{Approvals, BackendChoice, Environment, OnOutputLimit, Pipefail, Reads};
use super::units::{Count, Lifetime, Size, Time};
use crate::permission::Permission;
use crate::rule::Rule;

#[derive(Debug)]
pub struct ConfigFile {
    pub(super) path: PathBuf,
    pub(super) settings: Settings,
    /// The SHA-256 of the text that was parsed, to which trust is bound.
    pub digest: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    #[serde(deserialize_with = "keyword::optional")]
    pub mode: Option<Mode>,
    #[serde(deserialize_with = "keyword::optional")]
    pub backend: Option<BackendChoice>,
    #[serde(deserialize_with = "keyword::optional")]
    pub approvals: Option<Approvals>,
    pub image: Option<String>,
    pub shell: Option<String>,
    #[serde(deserialize_with = "keyword::optional")]
    pub pipefail: Option<Pipefail>,
    #[serde(deserialize_with = "keyword::optional")]
    pub reads: Option<Reads>,
    #[serde(deserialize_with = "keyword::optional")]
    pub environment: Option<Environment>,
    pub track_changes: Option<bool>,
    pub folder_renames: Option<bool>,
    pub allow: Vec<Permission>,
    pub deny: Vec<Permission>,
    pub credential_headers: Vec<HeaderName>,
    pub limits: LimitSettings,
    pub rules: Vec<Rule>,
    pub store: StoreSettings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LimitSettings {
    pub timeout: Option<Lifetime>,
    pub max_lifetime: Option<Lifetime>,
    pub grace: Option<Time>,
    pub stored_output: Option<Size>,
    #[serde(deserialize_with = "keyword::optional")]
    pub on_output_limit: Option<OnOutputLimit>,
    pub state: Option<Size>,
    pub memory: Option<Size>,
    pub cpu: Option<Lifetime>,
    pub processes: Option<Count<1>>,
    pub file_size: Option<Size>,
    /// With fewer, a shell cannot start.
    pub open_files: Option<Count<16>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StoreSettings {
    pub quota: Option<Size>,
    pub max_file: Option<Size>,
    pub url: Option<String>,
    pub tenant: Option<String>,
    pub workspace: Option<String>,
}

/// In lower case.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct HeaderName(pub String);

impl TryFrom<String> for HeaderName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let name = text.trim().to_ascii_lowercase();
        let is_name = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        (is_name && name != "host")
            .then_some(Self(name))
            .ok_or(r#"expected the name of a header, such as "X-Vault-Token""#)
    }
}

impl ConfigFile {
    pub fn parse(path: &Path, text: &str) -> Result<Self, Refusal> {
        match toml::from_str(text) {
            Ok(settings) => {
                Ok(Self { path: path.into(), settings, digest: hex::encode(Sha256::digest(text)) })
            }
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
