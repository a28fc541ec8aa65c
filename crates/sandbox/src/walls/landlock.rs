//! Refusals by path: a second wall behind the mounts, or the only one where there are no namespaces.

use std::error::Error;
use std::os::fd::AsFd;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::FileType;

use super::mount::locate;
use super::system_folders::BASIC_DEVICES;
use crate::{Access, Layout, Pty, sys};

type Rights = BitFlags<AccessFs>;
type Outcome<T> = Result<T, Box<dyn Error>>;

fn reading() -> Rights {
    AccessFs::from_read(ABI::V9)
}

fn writing() -> Rights {
    AccessFs::from_write(ABI::V9) | AccessFs::ResolveUnix | AccessFs::IoctlDev
}

fn using_files() -> Rights {
    AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev
}

/// Returns the ABI in force, or `None` on a kernel without Landlock.
pub(super) fn behind_mounts(layout: &Layout) -> Outcome<Option<u8>> {
    let mut rules = Rules(Ruleset::default().handle_access(writing())?.create()?);
    for (path, access) in &layout.rules {
        match access {
            Access::System | Access::Device => rules.grant(path, using_files())?,
            Access::Socket => rules.grant(path, AccessFs::ResolveUnix.into())?,
            // A right holds below mounts too, and the home's read-only folders can have sockets of the host's.
            Access::Overlay { .. } | Access::Private(_) if layout.home.path.as_ref() == Some(path) => {
                rules.grant(path, writing() & !AccessFs::ResolveUnix)?;
                layout
                    .home
                    .changed
                    .iter()
                    .try_for_each(|own| rules.grant(own, AccessFs::ResolveUnix.into()))?
            }
            _ if access.is_writable() => rules.grant(path, writing())?,
            _ => {}
        }
    }
    rules.grant(Path::new("/dev/shm"), writing())?;
    rules.enforce()
}

pub(super) fn alone(layout: &Layout, pty: Option<&Pty>) -> Outcome<Option<u8>> {
    let ruleset = Ruleset::default().handle_access(reading() | writing())?.scope(Scope::from_all(ABI::V9))?;
    let mut rules = Rules(ruleset.create()?);
    let device = using_files() | AccessFs::ReadFile;
    for (path, access) in &layout.rules {
        match access {
            Access::Read | Access::Mirror => rules.grant_reading(layout, path)?,
            Access::Write => rules.grant(path, reading() | writing())?,
            Access::Socket => rules.grant(path, AccessFs::ResolveUnix.into())?,
            Access::Device => rules.grant(path, device)?,
            _ => {}
        }
    }
    // Other terminals in /dev/pts are the user's, so a job gets only its own.
    BASIC_DEVICES.iter().try_for_each(|node| rules.grant(Path::new(node), device))?;
    pty.map_or(Ok(()), |pty| rules.add(&pty.slave, device))?;
    rules.grant(Path::new("/dev/shm"), (reading() | writing()) & !AccessFs::ResolveUnix)?;
    rules.grant(Path::new("/proc"), reading())?;
    rules.enforce()
}

struct Rules(RulesetCreated);

impl Rules {
    /// What cannot be opened is not granted.
    fn grant(&mut self, path: &Path, rights: Rights) -> Outcome<()> {
        locate(path).map_or(Ok(()), |file| self.add(file, rights))
    }

    fn add(&mut self, file: impl AsFd, rights: Rights) -> Outcome<()> {
        let rights = match FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode) {
            FileType::Directory => rights,
            FileType::Symlink => return Ok(()),
            _ => rights & AccessFs::from_file(ABI::V9),
        };
        if !rights.is_empty() {
            (&mut self.0).add_rule(PathBeneath::new(file, rights))?;
        }
        Ok(())
    }

    /// Landlock can only add rights, so a folder that holds something hidden is granted entry by entry.
    fn grant_reading(&mut self, layout: &Layout, path: &Path) -> Outcome<()> {
        if layout.rules_below(path).all(|(_, access)| access.shows_host()) {
            return self.grant(path, reading());
        }
        self.grant(path, AccessFs::ReadDir.into())?;
        let entries = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        entries
            .filter(|entry| !layout.rules.contains_key(entry))
            .try_for_each(|entry| self.grant_reading(layout, &entry))
    }

    fn enforce(self) -> Outcome<Option<u8>> {
        let is_enforced = self.0.restrict_self()?.ruleset != RulesetStatus::NotEnforced;
        Ok(sys::landlock_abi().filter(|_| is_enforced))
    }
}
