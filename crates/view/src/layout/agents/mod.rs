//! The `agent:` permissions: an agent's socket, and what its clients need that is no secret.
//!
//! The folder that holds the keys stays hidden. A folder of the session's takes its place, since the clients write
//! locks and sockets there, and each public file is mounted in that by name.

pub(crate) mod gpg;
pub(crate) mod ssh;

use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode};
use stockade_journal::{Dir, unusable};
use stockade_policy::{Agent, Permission, Refusal};
use stockade_sandbox::{Access, AgentAccess, landlock_covers_sockets};

use super::LayoutBuilder;
use crate::host::Traced;
use crate::refusals::beyond_landlock;

/// In a session's folder.
const STAND_INS: &str = "agents";
/// How private keys begin, in the formats of OpenSSH, PEM, OpenPGP and PuTTY.
const SIGNS_OF_A_KEY: &[&str] = &["PRIVATE KEY", "PuTTY-User-Key-File"];

pub(super) fn variables() -> impl Iterator<Item = &'static str> {
    Agent::ALL.map(Agent::variable).into_iter()
}

impl LayoutBuilder<'_> {
    /// An agent that is not running refuses nothing, since most commands do not need it.
    pub(super) fn add_agents(&mut self) -> Result<(), Refusal> {
        let access = |socket: Option<PathBuf>| socket.map_or(AgentAccess::NotRunning, AgentAccess::At);
        if self.policy.agents.contains(&Agent::Ssh) {
            if !self.layout.uses_namespaces && !landlock_covers_sockets() {
                return Err(beyond_landlock("grant agent:ssh on this kernel"));
            }
            self.layout.ssh_agent = access(self.add_ssh()?);
        }
        if self.policy.agents.contains(&Agent::Gpg) {
            if !self.layout.uses_namespaces {
                return Err(beyond_landlock("grant agent:gpg, for which gpg needs a home of its own"));
            }
            self.layout.gpg_agent = access(self.add_gpg()?);
        }
        Ok(())
    }

    /// Returns where the socket is, if there is one.
    fn open_socket(&mut self, agent: Agent, path: &Path) -> Result<Option<PathBuf>, Refusal> {
        if !path.is_absolute() || !self.host.kind(path).is_some_and(|kind| kind.is_socket()) {
            return Ok(None);
        }
        let traced = self.host.trace(path);
        self.check_links(&Permission::Agent(agent), &traced)?;
        self.show(&traced);
        traced.target.iter().for_each(|socket| self.set(socket, Access::Socket));
        Ok(traced.target)
    }

    /// Puts the session's folder `name` in the place of a hidden one. One that a permission shows stays.
    fn stand_in(&mut self, folder: &Path, name: &str) -> Result<Option<Dir>, Refusal> {
        let traced = self.host.trace(folder);
        let is_hidden = |target: &PathBuf| self.host.is_folder(target) && !self.access(target).shows_host();
        let Some(target) = traced.target.filter(is_hidden).filter(|_| self.layout.uses_namespaces) else {
            return Ok(None);
        };
        let all = self.session.dir.open_or_create(STAND_INS).map_err(unusable)?;
        // A command may have changed its mode.
        if all.stat(name).is_some_and(|stat| stat.st_mode & 0o777 != 0o700) {
            all.at(name, rustix::fs::chmodat(&all, name, Mode::RWXU, AtFlags::empty())).map_err(unusable)?;
        }
        let own = all.open_or_create(name).map_err(unusable)?;
        self.host.attributes(own.path());
        self.show(&Traced { links: traced.links, target: None });
        self.set(&target, Access::Private(own.path().into()));
        Ok(Some(own))
    }

    /// Shows a regular file, unless it holds a private key or a command could have chosen what it is.
    fn show_public(&mut self, file: &Path) {
        let traced = self.host.trace(file);
        let is_public = |text: String| !SIGNS_OF_A_KEY.iter().any(|sign| text.contains(sign));
        if !self.is_changeable(&traced) && self.host.text(file).is_some_and(is_public) {
            self.show(&traced);
        }
    }

    /// Whether a command can change the host's file, or a link on the way to it.
    fn is_changeable(&self, traced: &Traced) -> bool {
        traced.all().any(|path| *self.access(path) == Access::Write || path.starts_with(self.workspace))
    }
}
