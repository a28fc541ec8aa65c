//! Where the user's configuration and state are, whatever the workspace.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use stockade_policy::{Config, Refusal};
use stockade_view::{Sources, load_config, misconfigured};

use super::Options;

#[derive(Debug, Clone)]
pub struct Folders {
    /// As the environment spells it.
    pub home: Option<PathBuf>,
    /// Holds `stockade/config.toml`.
    pub config_home: Option<PathBuf>,
    pub state: PathBuf,
    /// Where other callers keep their state when nothing says otherwise.
    pub(super) default_state: Option<PathBuf>,
}

impl Options {
    pub fn folders(&self) -> Result<Folders, Refusal> {
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let base = |name, fallback| {
            let set = variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
            set.or_else(|| Some(home.as_ref()?.join(fallback)))
        };
        let default_state = base("XDG_STATE_HOME", ".local/state").map(|base| base.join("stockade"));
        let chosen = self.state.clone().or_else(|| variable("STOCKADE_STATE_DIR").map(PathBuf::from));
        let state = chosen.or_else(|| default_state.clone()).ok_or_else(|| {
            misconfigured("There is no home folder to keep state in. Set STOCKADE_STATE_DIR.")
        })?;
        Ok(Folders {
            config_home: base("XDG_CONFIG_HOME", ".config"),
            state: absolute(&state)?,
            default_state,
            home,
        })
    }

    /// What holds before a workspace is known.
    pub fn config_without_workspace(&self) -> Result<Config, Refusal> {
        load_config(&self.sources(&self.folders()?, None)?, |_| Ok(false))
    }

    pub(super) fn sources(
        &self,
        folders: &Folders,
        workspace_file: Option<PathBuf>,
    ) -> Result<Sources, Refusal> {
        Ok(Sources {
            user_folder: folders.config_home.as_ref().map(|base| base.join("stockade")),
            workspace_file,
            explicit_file: self.config.as_deref().map(absolute).transpose()?,
            mode: self.mode,
            image: self.image.clone(),
            widest: None,
            allow: self.allow.iter().map(|permission| permission.parse()).collect::<Result<_, _>>()?,
            deny: Vec::new(),
            narrowing: Default::default(),
        })
    }
}

pub(super) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub(super) fn absolute(path: &Path) -> Result<PathBuf, Refusal> {
    let made = std::path::absolute(path).map(|path| path.components().collect());
    made.map_err(|error| misconfigured(format!("{path:?} is not a usable path: {error}.")))
}
