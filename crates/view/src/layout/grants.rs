//! The `allow` and `deny` permissions that name paths.

use std::fs;
use std::path::{Path, PathBuf};

use stockade_policy::{Permission, Refusal, expand};
use stockade_sandbox::{Access, BASIC_DEVICES, landlock_covers_sockets};

use super::LayoutBuilder;
use crate::host::Traced;
use crate::refusals::{beyond_landlock, misconfigured};

impl LayoutBuilder<'_> {
    fn path_of(&self, permission: &Permission) -> Result<Option<PathBuf>, Refusal> {
        let Some(path) = permission.path() else { return Ok(None) };
        let path = expand(path, self.workspace, self.home);
        match path
            .ok_or_else(|| misconfigured(format!("{permission} needs a home folder, and HOME names none.")))?
        {
            path if path.starts_with("/proc") || path == Path::new("/dev") => Err(misconfigured(format!(
                "{permission} names a folder that each job has its own of. For a device, use device:PATH."
            ))),
            path => Ok(Some(path)),
        }
    }

    pub(super) fn add_grants(&mut self) -> Result<(), Refusal> {
        let may_write = self.policy.may_write;
        for permission in &self.policy.allow {
            let Some(path) = self.path_of(permission)? else { continue };
            if may_write && matches!(permission, Permission::Write(_)) && !self.host.has_name(&path) {
                self.check_links(
                    permission,
                    &self.host.trace(path.ancestors().find(|above| self.host.exists(above)).unwrap_or(&path)),
                )?;
                // It is writable there anyway, and creating it here would do so on the host.
                if let Some(place) =
                    Some(self.host.resolve(&path)).filter(|at| self.layout.fork.holding(at).is_some())
                {
                    self.writable.insert(place);
                    continue;
                }
                self.host.create(|| create(&path, permission.to_string().ends_with('/'))).map_err(
                    |error| {
                        misconfigured(format!("{permission} names a path that cannot be created: {error}."))
                    },
                )?;
            }
            let traced = self.host.trace(&path);
            self.check_links(permission, &traced)?;
            let Some(target) = traced.target.clone() else { continue };
            let kind = self.host.kind(&target);
            let wrong_kind = |what| Err(misconfigured(format!("{permission} does not name {what}.")));
            let access = match permission {
                Permission::Write(_) if may_write => Some(Access::Write),
                Permission::Socket(_) if !kind.is_some_and(|kind| kind.is_socket()) => {
                    return wrong_kind("a Unix socket");
                }
                Permission::Socket(_) if !self.layout.uses_namespaces && !landlock_covers_sockets() => {
                    return Err(beyond_landlock(&format!("grant {permission} on this kernel")));
                }
                Permission::Socket(_) => Some(Access::Socket),
                Permission::Device(_)
                    if kind.is_some_and(|kind| {
                        kind.is_file() || kind.is_dir() && !target.starts_with("/dev")
                    }) =>
                {
                    return wrong_kind("a device");
                }
                Permission::Device(_) => Some(Access::Device),
                _ => None,
            };
            self.show(&traced);
            self.readable.insert(target.clone());
            self.granted_links.extend(traced.links.iter().cloned());
            if let Some(access) = access {
                self.writable.insert(target.clone());
                self.set(&target, access);
            }
        }
        // A narrower rule from before, such as a `read:` within, would otherwise take the grant back.
        let is_covered = |path: &Path| self.writable.iter().any(|granted| path.starts_with(granted));
        self.layout.rules.retain(|path, access| *access != Access::Read || !is_covered(path));
        Ok(())
    }

    /// A command could point such a link anywhere, and the grant would follow.
    pub(super) fn check_links(&self, permission: &Permission, traced: &Traced) -> Result<(), Refusal> {
        if traced.links.is_empty() {
            return Ok(());
        }
        let workspace = self.workspace;
        let granted = self
            .policy
            .allow
            .iter()
            .filter(|other| matches!(other, Permission::Write(_)) && *other != permission);
        let writable: Vec<PathBuf> = granted
            .filter_map(|other| self.host.trace(&self.path_of(other).ok()??).target)
            .chain([workspace.into()])
            .collect();
        let stays_inside =
            |folder: &Path| traced.target.as_ref().is_none_or(|target| target.starts_with(folder));
        match traced
            .links
            .iter()
            .find(|link| writable.iter().any(|folder| link.starts_with(folder) && !stays_inside(folder)))
        {
            None => Ok(()),
            Some(link) => Err(misconfigured(format!(
                "{permission} leads through the link {}, which a command could have changed. Name the real path.",
                link.display()
            ))),
        }
    }

    /// Opens again what was granted and then fell under something that is hidden by default.
    pub(super) fn reopen_grants(&mut self) {
        for target in self.readable.clone() {
            self.show(&Traced { links: Vec::new(), target: Some(target) });
        }
        for link in
            self.granted_links.clone().into_iter().filter(|link| self.is_masked(link)).collect::<Vec<_>>()
        {
            self.set(&link, Access::Read);
        }
    }

    /// An overlay can cover a name that the host does not have yet.
    fn deny_missing_in_overlay(&mut self, path: &Path, is_write: bool) {
        let has_folder = path.parent().is_some_and(|folder| self.host.is_folder(folder));
        if matches!(self.access(path), Access::Overlay { .. }) && has_folder && path.to_str().is_some() {
            self.passing.insert(path.into());
            self.layout.rules.extend(is_write.then(|| (path.into(), Access::Read)));
        }
    }

    /// A denial beats every grant at or below it. The workspace stays, unless it is what is denied.
    pub(super) fn apply_denials(&mut self) -> Result<(), Refusal> {
        let workspace = self.workspace;
        for permission in &self.policy.deny {
            let Some(path) = self.path_of(permission)? else { continue };
            if path == Path::new("/tmp") || BASIC_DEVICES.iter().any(|device| path == Path::new(device)) {
                return Err(misconfigured(format!(
                    "{permission} cannot be denied: every command needs it, and the host's files are not in it. \
                     Remove it from `deny`."
                )));
            }
            // A cache that the host lacks has a rule and no file.
            let covered = self.host.resolve(&path);
            self.layout.rules.retain(|cache, access| {
                !matches!(access, Access::Private(store) if cache.starts_with(&covered) && store.ends_with("upper"))
            });
            let traced = self.host.trace(&path);
            let is_write = matches!(permission, Permission::Write(_));
            let Some(target) = traced.target.clone() else {
                self.deny_missing_in_overlay(&covered, is_write);
                self.layout
                    .watched
                    .extend((is_write && *self.access(&covered) == Access::Write).then_some(covered));
                continue;
            };
            // Swapping a link would move the denial off its target.
            for link in traced
                .links
                .iter()
                .filter(|link| *self.layout.access(link) == Access::Write)
                .collect::<Vec<_>>()
            {
                self.set(link, Access::Read);
            }
            let is_hit = |path: &Path| {
                path.starts_with(&target) && (target.starts_with(workspace) || !path.starts_with(workspace))
            };
            if is_write {
                let rules = self.layout.rules.iter_mut().filter(|(path, access)| {
                    is_hit(path) && matches!(access, Access::Write | Access::Overlay { .. } | Access::Sketch)
                });
                rules.for_each(|(_, access)| *access = Access::Read);
                if matches!(self.access(&target), Access::Write | Access::Overlay { .. } | Access::Sketch) {
                    self.set(&target, Access::Read);
                }
                self.must_hold.push(target);
            } else {
                self.layout.rules.retain(|path, access| !is_hit(path) || !access.shows_host());
                if self.access(&target).shows_host() || target.parent().is_none() {
                    self.set(&target, Access::Hidden);
                }
            }
        }
        Ok(())
    }
}

/// Only what exists can be mounted. A name with an extension is taken for a file.
fn create(path: &Path, is_folder: bool) -> std::io::Result<()> {
    match (path.extension(), path.parent()) {
        (Some(_), Some(parent)) if !is_folder => {
            fs::create_dir_all(parent).and_then(|()| fs::File::create_new(path)).map(drop)
        }
        _ => fs::create_dir_all(path),
    }
}
