//! The clients by name, each with its profile.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use crate::document::{Document, Json};
use crate::profile::{
    Profile, SERVER, SettingsFolders, Wishes, claude, codex, cursor, gemini, opencode, vscode,
};
use crate::{Error, Terminal, Wrapping};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Cursor,
    Vscode,
}

impl Client {
    pub const ALL: [Self; 6] =
        [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode, Self::Cursor, Self::Vscode];

    fn profile(self) -> &'static Profile {
        match self {
            Self::Claude => &claude::PROFILE,
            Self::Codex => &codex::PROFILE,
            Self::Gemini => &gemini::PROFILE,
            Self::Opencode => &opencode::PROFILE,
            Self::Cursor => &cursor::PROFILE,
            Self::Vscode => &vscode::PROFILE,
        }
    }

    /// As it is typed.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
            Self::Cursor => "cursor",
            Self::Vscode => "vscode",
        }
    }

    pub fn title(self) -> &'static str {
        self.profile().title
    }

    pub fn can_be_wrapped(self) -> bool {
        self.profile().wrap.is_some()
    }

    /// `arguments` are its own, which can choose its model.
    pub fn wrapping(self, terminal: &Terminal, arguments: &[String]) -> Result<Wrapping, Error> {
        self.profile().wrap.map_or_else(|| Ok(Wrapping::default()), |wrap| wrap(terminal, arguments))
    }

    pub fn is_set_up(self, terminal: &Terminal) -> bool {
        marker(&terminal.config_home.join("stockade"), self).exists()
    }

    pub(crate) fn places(self, terminal: &Terminal) -> SettingsFolders {
        (self.profile().places)(terminal)
    }

    pub(crate) fn server_key(self) -> [&'static str; 2] {
        [self.profile().servers, SERVER]
    }

    pub(crate) fn project_files(self) -> &'static [&'static str] {
        self.profile().project_files
    }

    pub(crate) fn json(self) -> Json {
        self.profile().json
    }

    pub(crate) fn doubts(self, settings: &Document, workspace: Option<&str>) -> Vec<String> {
        (self.profile().doubts)(settings, workspace)
    }

    /// The value that a server's entry gives a variable.
    pub(crate) fn variable<'a>(self, server: &'a Value, name: &str) -> Option<&'a str> {
        server[self.profile().environment][name].as_str()
    }

    pub(crate) fn wishes<'a>(self, terminal: &'a Terminal, servers: &Document) -> Result<Wishes<'a>, Error> {
        let (key, environment) = (self.server_key(), self.profile().environment);
        let mut wishes = Wishes::new(key, environment, self.places(terminal), terminal, servers)?;
        (self.profile().wish)(&mut wishes, servers);
        wishes.finish(&marker(&terminal.config_home.join("stockade"), self))
    }
}

impl fmt::Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// The folder, in Stockade's own configuration folder, with a file for each client that has been set up.
pub(crate) fn markers(user_folder: &Path) -> PathBuf {
    user_folder.join("clients")
}

pub(crate) fn marker(user_folder: &Path, client: Client) -> PathBuf {
    markers(user_folder).join(format!("{client}.toml"))
}
