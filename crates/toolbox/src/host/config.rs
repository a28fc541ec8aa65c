//! Reads the configuration's layers from disk.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use stockade_policy::{Config, ConfigFile, Mode, Permission, Refusal};

use super::misconfigured;

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub(super) struct Sources {
    pub user_folder: Option<PathBuf>,
    pub workspace_file: PathBuf,
    pub explicit_file: Option<PathBuf>,
    pub mode: Option<Mode>,
    pub widest: Option<Mode>,
    pub allow: Vec<Permission>,
}

impl Sources {
    pub fn user_file(&self) -> Option<PathBuf> {
        self.user_folder.as_ref().map(|folder| folder.join("config.toml"))
    }

    /// `is_trusted` is asked about the digest of the workspace's file, if there is one.
    pub fn load(&self, is_trusted: impl FnOnce(&str) -> Result<bool, Refusal>) -> Result<Config, Refusal> {
        let mut config = Config::default();
        if let Some(file) = self.user_file().map_or(Ok(None), |path| read(&path))? {
            config.apply(&file);
        }
        if let Some(file) = read(&self.workspace_file)? {
            if is_trusted(&file.digest)? { config.apply(&file) } else { config.narrow(&file) }
        }
        if let Some(path) = &self.explicit_file {
            let missing = || {
                misconfigured(format!("The config file {} does not exist. Check --config.", path.display()))
            };
            config.apply(&read(path)?.ok_or_else(missing)?);
        }
        config.mode = self.mode.unwrap_or(config.mode);
        config.mode = self.widest.map_or(config.mode, |widest| widest.min(config.mode));
        config.allow.extend_from_slice(&self.allow);
        Ok(config)
    }
}

pub(super) fn read(path: &Path) -> Result<Option<ConfigFile>, Refusal> {
    match read_text(path) {
        Ok(text) => ConfigFile::parse(path, &text).map(Some),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(misconfigured(format!(
            "{} cannot be read: {error}. It must be a regular file of UTF-8 text, 1 MiB at most.",
            path.display()
        ))),
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    // A command can leave a FIFO here, which an ordinary `open` would wait on for ever.
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, rustix::fs::Mode::empty())?);
    let metadata = file.metadata()?;
    if !metadata.is_file() && path != Path::new("/dev/null") {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    io::read_to_string(file.take(MAX_FILE_BYTES))
}
