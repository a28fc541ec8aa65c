//! What `gpg` needs to work through the host's agent.
//!
//! The agent's ordinary socket hands private keys out, so only its restricted one is ever opened.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha1::{Digest, Sha1};
use stockade_journal::{Dir, unusable};
use stockade_policy::{Agent, Denials, Permission, Refusal, expand};

use crate::layout::LayoutBuilder;

const SOCKET: &str = "S.gpg-agent";
const RESTRICTED_SOCKET: &str = "S.gpg-agent.extra";
const PUBLIC_FILES: &[&str] = &["common.conf", "public-keys.d/pubring.db", "pubring.gpg", "pubring.kbx"];
const TRUST: &str = "trustdb.gpg";
const MAX_TRUST_BYTES: u64 = 64 << 20;

impl LayoutBuilder<'_> {
    /// Returns the agent's socket.
    pub(super) fn add_gpg(&mut self) -> Result<Option<PathBuf>, Refusal> {
        let default = self.home.map(|home| home.join(".gnupg"));
        let Some(home) = self.path_in(Agent::Gpg.variable()).or(default.clone()) else { return Ok(None) };
        let home: PathBuf = home.components().collect();
        let own_home = self.stand_in(&home, "gpg")?;
        PUBLIC_FILES.iter().for_each(|file| self.show_public(&home.join(file)));
        if self.option(&home.join("gpg.conf"), "passphrase").is_none() {
            self.show_public(&home.join("gpg.conf"));
        }
        own_home.iter().try_for_each(|own| self.copy_trust(&home.join(TRUST), own)).map_err(unusable)?;

        let runtime = runtime_folder(&home, Some(&home) == default.as_ref());
        let own_runtime = self.stand_in(&runtime, "gpg-sockets")?;
        let chosen = self.option(&home.join("gpg-agent.conf"), "extra-socket");
        let chosen = chosen.and_then(|path| expand(Path::new(&path), &home, self.home));
        for candidate in
            chosen.into_iter().chain([&runtime, &home].map(|folder| folder.join(RESTRICTED_SOCKET)))
        {
            if let Some(socket) = self.open_socket(Agent::Gpg, &candidate)? {
                // `gpg` looks in one or the other.
                own_home
                    .iter()
                    .chain(&own_runtime)
                    .try_for_each(|own| self.link(own, &socket))
                    .map_err(unusable)?;
                return Ok(Some(socket));
            }
        }
        Ok(None)
    }

    fn option(&self, file: &Path, name: &str) -> Option<String> {
        let text = self.host.text(file).filter(|_| !self.is_changeable(&self.host.trace(file)))?;
        option(&text, name).map(String::from)
    }

    /// `gpg` gives up on a signature if it cannot bring the trust database up to date, so that is a copy.
    fn copy_trust(&self, file: &Path, own: &Dir) -> io::Result<()> {
        let is_denied =
            Denials::new(&self.policy.deny, self.workspace, self.home).forbid(&Permission::Read(file.into()));
        let is_copied = !is_denied && self.host.is_file(file) && !self.host.is_link(file);
        match is_copied.then(|| self.host.read(file, MAX_TRUST_BYTES)) {
            Some(Ok((_, bytes))) => own.replace(TRUST, &draft_name(), |copy| copy.write_all(&bytes)),
            _ => {
                own.remove(TRUST);
                Ok(())
            }
        }
    }

    /// Has the ordinary socket's name lead to the restricted one. A command can replace the link, so it is watched.
    fn link(&self, own: &Dir, socket: &Path) -> io::Result<()> {
        let found = self.host.attributes(&own.path().join(SOCKET));
        if found.is_some_and(|node| node.target.as_deref() == Some(socket)) {
            return Ok(());
        }
        self.host.expire();
        let draft = draft_name();
        own.remove(&draft);
        own.at(&draft, rustix::fs::symlinkat(socket, own, &draft))?;
        own.rename(&draft, SOCKET)
    }
}

/// The value of an option in one of GnuPG's files of settings. The last line counts, and a value may be in quotes.
pub fn option<'a>(settings: &'a str, name: &str) -> Option<&'a str> {
    let mut options = settings.lines().filter_map(|line| line.trim().split_once(char::is_whitespace));
    let value = options.rfind(|(option, _)| *option == name)?.1.trim();
    Some(value.strip_prefix('"').map_or(value, |quoted| quoted.strip_suffix('"').unwrap_or(quoted)))
}

/// Several threads can draw a layout at once.
fn draft_name() -> String {
    format!(".draft{}", rustix::thread::gettid().as_raw_nonzero())
}

/// Where GnuPG keeps the sockets for this home, on a machine that has `/run/user`.
fn runtime_folder(home: &Path, is_default: bool) -> PathBuf {
    let folder = PathBuf::from(format!("/run/user/{}/gnupg", rustix::process::getuid().as_raw()));
    if is_default { folder } else { folder.join(format!("d.{}", short_hash(home))) }
}

/// The first 120 bits of the path's SHA-1, in z-base-32.
fn short_hash(home: &Path) -> String {
    const ALPHABET: &[u8; 32] = b"ybndrfg8ejkmcpqxot1uwisza345h769";
    let digest = Sha1::digest(home.as_os_str().as_bytes());
    let bits = digest[..15].iter().fold(0u128, |bits, &byte| bits << 8 | u128::from(byte));
    (0..24).rev().map(|index| char::from(ALPHABET[(bits >> (5 * index)) as usize & 31])).collect()
}
