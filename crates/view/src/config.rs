//! Folds the layers of a configuration, from the host's files or from a copy of them.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use stockade_journal::{Session, saved_grants, saved_rules, trust};
use stockade_policy::{Config, ConfigFile, ErrorCode, Permission, Refusal, Rule};

use crate::host::Host;
use crate::inputs::Sources;
use crate::refusals::misconfigured;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads the files now. `is_trusted` is asked about the digest of the workspace's file, if there is one.
pub fn load_config(
    sources: &Sources,
    is_trusted: impl FnOnce(&str) -> Result<bool, Refusal>,
) -> Result<Config, Refusal> {
    fold(sources, read_config_file, is_trusted)
}

/// `None` if there is no such file.
pub fn read_config_file(path: &Path) -> Result<Option<ConfigFile>, Refusal> {
    read(&Host::default(), path)?.map(|text| ConfigFile::parse(path, &text)).transpose()
}

/// All that a command is judged by, in a form that one process can hand to another.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The text of each file that exists.
    files: Vec<(PathBuf, String)>,
    is_trusted: bool,
    /// As JSON, since a rule leaves out the fields that it lacks.
    saved_rules: String,
    /// As text, since a resolved path may hold what a person could not write.
    saved_grants: [Vec<String>; 2],
}

impl Settings {
    pub(crate) fn read(host: &Host, sources: &Sources, session: &Session) -> Result<Self, Refusal> {
        [trust::path(session), saved_rules::path(session)].iter().for_each(|file| host.depend_on(file));
        saved_grants::paths(session).iter().for_each(|file| host.depend_on(file));
        let (mut files, mut is_trusted) = (Vec::new(), false);
        let read = |path: &Path| {
            let Some(text) = read(host, path)? else { return Ok(None) };
            let file = ConfigFile::parse(path, &text);
            files.push((path.to_owned(), text));
            file.map(Some)
        };
        fold(sources, read, |digest| {
            trust::is_trusted(session, digest).inspect(|&answer| is_trusted = answer)
        })?;
        let saved_rules = serde_json::to_string(&saved_rules::load(session)?).map_err(garbled)?;
        let saved_grants =
            saved_grants::load_all(session)?.map(|saved| saved.iter().map(Permission::to_string).collect());
        Ok(Self { files, is_trusted, saved_rules, saved_grants })
    }

    /// With the rules and the grants that a person has saved.
    pub fn config(&self, sources: &Sources) -> Result<Config, Refusal> {
        let read = |path: &Path| {
            let file = self.files.iter().find(|(known, _)| known == path);
            file.map(|(_, text)| ConfigFile::parse(path, text)).transpose()
        };
        let mut config = fold(sources, read, |_| Ok(self.is_trusted))?;
        let saved: Vec<Rule> = serde_json::from_str(&self.saved_rules).map_err(garbled)?;
        config.rules.extend(saved.into_iter().map(|rule| Rule { is_exact: true, ..rule }));
        let read = |texts: &Vec<String>| texts.iter().flat_map(|text| Permission::granted(text)).collect();
        config.add_all_saved(self.saved_grants.each_ref().map(read), &sources.narrowing);
        Ok(config)
    }
}

fn garbled(error: serde_json::Error) -> Refusal {
    Refusal::new(
        ErrorCode::Internal,
        format!("Nothing ran: the saved rules could not be passed on ({error})."),
    )
}

fn fold(
    sources: &Sources,
    mut read: impl FnMut(&Path) -> Result<Option<ConfigFile>, Refusal>,
    is_trusted: impl FnOnce(&str) -> Result<bool, Refusal>,
) -> Result<Config, Refusal> {
    let mut config = Config::default();
    if let Some(file) = sources.user_file().map_or(Ok(None), |path| read(&path))? {
        config.apply(&file);
    }
    if let Some(file) = sources.workspace_file.as_deref().map_or(Ok(None), &mut read)? {
        if is_trusted(&file.digest)? { config.apply(&file) } else { config.narrow(&file) }
    }
    if let Some(path) = &sources.explicit_file {
        let missing =
            || misconfigured(format!("The config file {} does not exist. Check --config.", path.display()));
        config.apply(&read(path)?.ok_or_else(missing)?);
    }
    config.mode = sources.mode.unwrap_or(config.mode);
    config.mode = sources.widest.map_or(config.mode, |widest| widest.min(config.mode));
    config.image = sources.image.clone().or(config.image);
    config.allow.extend_from_slice(&sources.allow);
    config.deny.extend_from_slice(&sources.deny);
    sources.narrowing.apply(&mut config);
    Ok(config)
}

fn read(host: &Host, path: &Path) -> Result<Option<String>, Refusal> {
    let text = host.read(path, MAX_FILE_BYTES + 1).map_err(io::Error::from).and_then(|(kind, bytes)| {
        if kind != FileType::RegularFile && path != Path::new("/dev/null") {
            return Err(io::Error::other("it is not a regular file"));
        }
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        io::read_to_string(&bytes[..])
    });
    match text {
        Ok(text) => Ok(Some(text)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(misconfigured(format!(
            "{} cannot be read: {error}. It must be a regular file of UTF-8 text, 1 MiB at most.",
            path.display()
        ))),
    }
}
