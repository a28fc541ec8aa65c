//! Works out what a confined command may see and change.

pub(crate) mod agents;
mod credentials;
mod git;
mod git_config;
mod git_copies;
mod grants;
mod home;
mod image;
mod places;
mod system;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use stockade_clients::{Client, project_programs, project_settings};
use stockade_journal::Session;
use stockade_policy::Refusal;
use stockade_sandbox::{Access, Layout};

pub use image::check_exists;

use crate::host::{Host, Traced};
use crate::inputs::Inputs;
use crate::policy::FilePolicy;
use crate::refusals::{beyond_landlock, misconfigured};

/// Draws a layout from the host's files as they are now, and creates those that it needs and the host lacks.
pub fn draw(inputs: &Inputs, policy: &FilePolicy) -> Result<Layout, Refusal> {
    let host = Host::default();
    let layout = draw_from(&host, inputs, &inputs.open_session()?, policy)?;
    host.finish().map(|_| layout)
}

/// Those of a caller's variables that can change a layout. An empty one counts as unset.
pub fn relevant_variables(environment: &[(OsString, OsString)]) -> BTreeMap<String, OsString> {
    let value = |name: &str| environment.iter().find(|(key, value)| key == name && !value.is_empty());
    variable_names().filter_map(|name| Some((name.to_owned(), value(name)?.1.clone()))).collect()
}

fn variable_names() -> impl Iterator<Item = &'static str> {
    places::variables().chain(git::VARIABLES).chain(system::variables()).chain(agents::variables())
}

pub(crate) fn draw_from(
    host: &Host,
    inputs: &Inputs,
    session: &Session,
    policy: &FilePolicy,
) -> Result<Layout, Refusal> {
    check_exists(session)?;
    host.see_through(&session.overlays);
    let root = if policy.reads_host { Access::Read } else { Access::Hidden };
    let rules = [("/", root), ("/dev", Access::System), ("/proc", Access::System)]
        .map(|(path, access)| (path.into(), access));
    let layout = Layout {
        uses_namespaces: policy.uses_namespaces,
        workspace: inputs.workspace.path_inside().into(),
        rules: rules.into(),
        allows_user_namespaces: policy.allows_user_namespaces,
        renames_folders: policy.renames_folders,
        fork: session.overlays.clone(),
        image: session.image_root(),
        ..Layout::default()
    };
    let mut builder = LayoutBuilder {
        host,
        inputs,
        session,
        policy,
        workspace: inputs.workspace.path_inside(),
        home: inputs.home.as_deref(),
        layout,
        readable: BTreeSet::new(),
        writable: BTreeSet::new(),
        granted_links: Vec::new(),
        must_hold: Vec::new(),
        read_by_git: BTreeSet::new(),
        linked_places: BTreeSet::new(),
        lasting: BTreeSet::new(),
        passing: BTreeSet::new(),
    };

    let (has_image, is_on_host) = (session.image.is_some(), inputs.workspace.is_on_host());
    if has_image {
        builder.add_image();
    } else {
        builder.add_system()?;
    }
    builder.set(inputs.workspace.path_inside(), if policy.may_write { Access::Write } else { Access::Read });
    builder.add_grants()?;
    if is_on_host {
        builder.add_own_repository();
    }
    builder.add_granted_repositories();
    if policy.uses_namespaces && !has_image {
        builder.add_home()?;
        builder.add_linked_places();
    }
    builder.hide_credentials();
    builder.add_agents()?;
    builder.hide_sockets();
    builder.reopen_grants();
    builder.protect_configuration()?;
    if is_on_host {
        builder.protect_client_settings();
    }
    builder.apply_denials()?;
    builder.seal_state()?;
    builder.release_files();
    builder.layout.granted = builder.writable.iter().cloned().collect();
    if policy.uses_namespaces {
        builder.copy_git_configs();
        builder.list_git_files_in_home();
        builder.pin_folders();
        builder.list_changed_folders();
        builder.finish_masks();
    } else {
        builder.check_landlock_can_hold()?
    }
    builder.keep_image();
    Ok(builder.layout)
}

/// A layout as it is drawn up. Later steps narrow what earlier ones allowed.
struct LayoutBuilder<'a> {
    host: &'a Host<'a>,
    inputs: &'a Inputs,
    session: &'a Session,
    policy: &'a FilePolicy,
    workspace: &'a Path,
    home: Option<&'a Path>,
    layout: Layout,
    /// Paths that a permission names, which lifts a default that is about that very path.
    readable: BTreeSet<PathBuf>,
    writable: BTreeSet<PathBuf>,
    /// The links on the way to them.
    granted_links: Vec<PathBuf>,
    /// Read-only paths without which a command could loosen the policy, or that the policy denies.
    must_hold: Vec<PathBuf>,
    /// Git's settings and folders of hooks outside the repositories.
    read_by_git: BTreeSet<PathBuf>,
    /// Folders that belong to the home and that its overlay does not reach.
    linked_places: BTreeSet<PathBuf>,
    /// The two lists of [`stockade_sandbox::Masks`].
    lasting: BTreeSet<PathBuf>,
    passing: BTreeSet<PathBuf>,
}

impl<'a> LayoutBuilder<'a> {
    fn variable(&self, name: &str) -> Option<&'a OsStr> {
        debug_assert!(variable_names().any(|known| known == name), "no caller passes {name} on");
        self.inputs.variables.get(name).map(|value| &**value)
    }

    /// The folder that a variable names, if it does so in full.
    fn path_in(&self, name: &str) -> Option<PathBuf> {
        self.variable(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The session's own `/tmp`. A command can take its own access away, which the next drawing gives back.
    fn session_tmp(&self) -> Result<PathBuf, Refusal> {
        let tmp = self.session.tmp()?;
        if self.host.attributes(&tmp).is_none_or(|node| !node.kind().is_dir() || node.mode & 0o700 != 0o700) {
            self.host.expire();
        }
        Ok(tmp)
    }

    fn access(&self, path: &Path) -> &Access {
        self.layout.access(path)
    }

    fn set(&mut self, path: &Path, access: Access) {
        self.layout.rules.insert(path.into(), access);
    }

    /// Makes a path, and the links that lead to it, readable where they are not yet.
    fn show(&mut self, traced: &Traced) {
        for path in traced.all() {
            if self.layout.rules.get(path) == Some(&Access::Hidden) && path.parent().is_some() {
                self.layout.rules.remove(path);
            }
            let is_own = self.layout.rules.get(path) == Some(&Access::System) || path.starts_with("/proc");
            if (!self.access(path).shows_host() || self.is_masked(path)) && !is_own {
                self.set(path, Access::Read);
            }
        }
    }

    /// Hides what is hidden by default.
    fn hide(&mut self, path: &Path) {
        let is_default = |target: &PathBuf| {
            let own_rule = self.layout.rules.get(target);
            self.access(target).shows_host()
                && own_rule.is_none_or(|rule| matches!(rule, Access::Overlay { .. }))
                || own_rule == Some(&Access::Read) && self.passing.contains(target)
        };
        if let Some(target) = self.host.trace(path).target.filter(is_default) {
            self.set(&target, Access::Hidden);
        }
    }

    /// Makes a path, and the links that lead to it, read-only. Returns those that were writable.
    fn protect(&mut self, path: &Path) -> Vec<PathBuf> {
        let traced = self.host.trace(path);
        if traced.target.is_none() && *self.access(path) == Access::Write {
            self.layout.watched.push(path.into());
        }
        let exposed =
            traced.all().filter(|path| *self.access(path) == Access::Write && !self.writable.contains(*path));
        let exposed: Vec<PathBuf> = exposed.filter(|path| **path != self.workspace).cloned().collect();
        exposed.iter().for_each(|path| self.set(path, Access::Read));
        exposed
    }

    /// Whatever a command could change to loosen the next command's settings.
    fn protect_configuration(&mut self) -> Result<(), Refusal> {
        let sources = &self.inputs.sources;
        if let Some(folder) = sources.user_folder.as_ref().map(|folder| self.host.resolve(folder))
            && *self.access(&folder) == Access::Write
            && !self.host.is_folder(&folder)
        {
            // Only what exists can be protected, and a file created there would be trusted.
            self.host.create(|| std::fs::create_dir_all(&folder)).map_err(|error| {
                misconfigured(format!("{} cannot be created: {error}.", folder.display()))
            })?;
        }
        for path in
            [sources.user_folder.clone(), sources.user_file(), sources.explicit_file.clone()].iter().flatten()
        {
            if self.host.exists(path) {
                let protected = self.protect(path);
                self.must_hold.extend(protected);
            }
        }
        // Without trust in its content it can only narrow, so a new one is harmless.
        if let Some(file) = sources.workspace_file.as_ref().filter(|file| self.host.has_name(file)) {
            self.protect(file);
        }
        Ok(())
    }

    /// A client obeys these outside the sandbox. Only what exists can be mounted, so the rest is caught afterwards.
    fn protect_client_settings(&mut self) {
        let Some(user_folder) = &self.inputs.sources.user_folder else { return };
        let connected = stockade_clients::connected(user_folder, |marker| self.host.exists(marker));
        if connected.is_empty() {
            return;
        }
        let workspace = self.workspace;
        let all: BTreeSet<_> = Client::ALL.into_iter().flat_map(project_settings).collect();
        all.into_iter().for_each(|name| drop(self.protect(&workspace.join(name))));
        let obeyed: BTreeSet<_> =
            connected.into_iter().flat_map(project_programs).map(|name| workspace.join(name)).collect();
        let is_new = |path: &PathBuf| {
            self.layout.watched.iter().any(|missing| path.starts_with(missing) && !self.host.is_link(missing))
        };
        self.layout.disarmed = obeyed.into_iter().filter(is_new).collect();
    }

    fn seal_state(&mut self) -> Result<(), Refusal> {
        let state = self.session.state_path();
        let other = self.inputs.default_state.as_ref().and_then(|path| self.host.trace(path).target);
        let other = other.filter(|other| !other.starts_with(state) && !self.workspace.starts_with(other));
        for folder in [state.to_owned()].into_iter().chain(other) {
            self.layout.rules.retain(|path, _| !path.starts_with(&folder));
            if self.access(&folder).shows_host() {
                self.conceal(&folder);
                self.set(&folder, Access::Hidden);
            }
            self.layout.sealed.push(folder);
        }
        if !self.layout.uses_namespaces {
            self.set(&self.session_tmp()?, Access::Write);
        }
        Ok(())
    }

    /// A file with a rule is a mount point, which git and editors could not replace by renaming.
    fn release_files(&mut self) {
        let is_needless = |path: &&PathBuf| {
            *self.access(path) == Access::Write
                && *self.layout.around(path) == Access::Write
                && !self.host.is_folder(path)
        };
        let needless: Vec<PathBuf> = self.writable.iter().filter(is_needless).cloned().collect();
        self.layout.rules.retain(|path, _| !needless.contains(path));
    }

    /// Renaming a folder would carry a hidden or protected path away from its rule. A mount point stays put.
    fn pin_folders(&mut self) {
        let narrowed = self.layout.rules.iter().filter(|(_, access)| {
            matches!(
                access,
                Access::Read | Access::Hidden | Access::Link(_) | Access::Mirror | Access::Sketch
            )
        });
        let above = narrowed.flat_map(|(path, _)| path.ancestors().skip(1));
        let loose: Vec<PathBuf> =
            above.filter(|folder| *self.access(folder) == Access::Write).map(PathBuf::from).collect();
        loose.iter().for_each(|folder| self.set(folder, Access::Write));
    }

    /// Landlock cannot take a right away below a folder that has it.
    fn check_landlock_can_hold(&self) -> Result<(), Refusal> {
        let is_under_writable = |path: &Path| {
            path.ancestors().skip(1).any(|above| self.layout.rules.get(above) == Some(&Access::Write))
        };
        let hidden =
            self.layout.rules.iter().filter(|(_, access)| **access == Access::Hidden).map(|(path, _)| path);
        match hidden.chain(&self.must_hold).find(|path| is_under_writable(path)) {
            Some(path) => Err(beyond_landlock(&format!(
                "keep {} from a command, since it lies in a writable folder",
                path.display()
            ))),
            None => Ok(()),
        }
    }
}
