//! The mirrors that the user's own settings name.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use stockade_policy::{NetRule, Permission};

use crate::host::Toolbox;

/// Words in the names of the variables that choose a mirror, such as `PIP_INDEX_URL` and `npm_config_registry`.
const MIRROR_WORDS: [&str; 5] = ["INDEX", "REGISTRY", "MIRROR", "GOPROXY", "FIND_LINKS"];

/// The workspace's own files are left out, since a command can write them.
const MIRROR_FILES: [&str; 10] = [
    "/etc/pip.conf",
    "/etc/uv/uv.toml",
    "~/.bunfig.toml",
    "~/.cargo/config.toml",
    "~/.config/go/env",
    "~/.config/pip/pip.conf",
    "~/.config/uv/uv.toml",
    "~/.npmrc",
    "~/.pip/pip.conf",
    "~/.yarnrc.yml",
];
const MAX_FILE_BYTES: u64 = 64 << 10;

/// Each host and port that the user's package managers are pointed at.
pub(super) fn configured_mirrors(toolbox: &Toolbox) -> Vec<NetRule> {
    let variables = toolbox.environment().iter().filter(|(name, _)| {
        let name = name.to_string_lossy().to_ascii_uppercase();
        MIRROR_WORDS.iter().any(|word| name.contains(word))
    });
    let place = |file: &&str| stockade_policy::expand(Path::new(file), toolbox.workspace(), toolbox.home());
    let files = MIRROR_FILES.iter().filter_map(place).filter(|path| !path.starts_with(toolbox.workspace()));
    let texts =
        variables.map(|(_, value)| value.to_string_lossy().into_owned()).chain(files.filter_map(read));
    texts.flat_map(|text| destinations(&text)).collect()
}

fn read(path: PathBuf) -> Option<String> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    std::io::read_to_string(file.take(MAX_FILE_BYTES)).ok()
}

/// Those of the web addresses in a setting, or in a file of settings.
fn destinations(text: &str) -> Vec<NetRule> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    let urls =
        lines.flat_map(|line| ["http://", "https://"].map(|scheme| line.split(scheme).skip(1))).flatten();
    let destination = |rest: &str| {
        let authority = rest.split(|c: char| c.is_whitespace() || "/\"',|".contains(c)).next()?;
        let Ok(Permission::Net(rule)) = format!("net:{}", authority.rsplit('@').next()?).parse() else {
            return None;
        };
        Some(rule.port.map_or(rule.clone(), |port| NetRule::new(rule.host, port)))
    };
    urls.filter_map(destination).collect()
}

#[test]
fn a_mirror_is_read_without_its_credentials_and_not_from_a_comment() {
    let text = "# index = 'https://old.example'\nregistry = \"sparse+https://me:pw@a.example:8443/index/\"\n\
        GOPROXY=https://b.example:443,http://127.0.0.1:3141|direct\nbroken = https://:/";
    let found: Vec<String> = destinations(text).iter().map(ToString::to_string).collect();
    assert_eq!(found, ["a.example:8443", "localhost:3141", "b.example"]);
}
