//! Tells the policy which files a confined command could have chosen.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use stockade_journal::list_jobs;
use stockade_policy::{
    Config, HttpRule, Mode, Permission, Refusal, Request, Surroundings, Verdict, decide, expand,
};
use stockade_sandbox::{Access, Layout};
use stockade_view::FilePolicy;

use super::{CallView, RootFiles, Toolbox, steering};

/// How many of the latest jobs are searched for a name that turned out to be private.
const RECENT_JOBS: usize = 20;

pub(crate) struct Files<'a> {
    toolbox: &'a Toolbox,
    config: &'a Config,
    /// Worked out only if a rule or a saved folder matches.
    layout: OnceCell<Option<Arc<Layout>>>,
}

impl Toolbox {
    pub(crate) fn surroundings<'a>(&'a self, config: &'a Config) -> Files<'a> {
        Files { toolbox: self, config, layout: OnceCell::new() }
    }

    pub(crate) fn judge(&self, view: &CallView, request: Request) -> Result<Verdict, Refusal> {
        let config = view.config();
        decide(request, config.clone(), self.workspace(), self.home(), &self.surroundings(config))
    }

    /// What it opens, if that is as much as the home folder or every host.
    pub fn wide_extent(&self, permission: &Permission) -> Option<&'static str> {
        permission.wide_extent(self.workspace(), self.home())
    }

    /// A person must see, and approve, the place that a path really leads to.
    pub fn requested_permission(&self, text: &str) -> Result<Permission, Refusal> {
        let mut permission: Permission =
            text.parse().map_err(|refusal: Refusal| Refusal::invalid(refusal.message))?;
        if let Permission::Read(path)
        | Permission::Write(path)
        | Permission::Socket(path)
        | Permission::Device(path) = &mut permission
            && let Some(expanded) = expand(path, self.workspace(), self.home())
        {
            let names_folder = text.trim_end().ends_with('/');
            let overlays = self.overlays()?;
            *path = stockade_policy::normalize(&overlays.resolve(&expanded));
            if path.to_str().is_none() {
                return Err(Refusal::invalid(format!(
                    "{text:.200} leads to a path that is not valid UTF-8. Ask for a folder above it."
                )));
            }
            if names_folder && overlays.metadata(path).is_err() {
                path.push("");
            }
        }
        Ok(permission)
    }
}

impl Toolbox {
    /// What a command would get in the workspace mode, whatever the mode is.
    pub(crate) fn workspace_mode_layout(&self, config: &Config) -> Option<Arc<Layout>> {
        let mut config = Config { mode: Mode::Workspace, ..config.clone() };
        // Drawing it would create a path that is granted and missing.
        let place = |path: &Path| expand(path, self.workspace(), self.home());
        config.allow.retain(|granted| {
            granted.path().is_none_or(|path| place(path).is_some_and(|path| path.exists()))
        });
        self.layout(&FilePolicy::new(&config, true)).ok().map(|(layout, _)| layout)
    }
}

impl Files<'_> {
    /// As in the workspace mode, since a command that ran in it may have left something behind.
    fn layout(&self) -> Option<&Layout> {
        self.layout.get_or_init(|| self.toolbox.workspace_mode_layout(self.config)).as_deref()
    }

    fn root_files(&self) -> Option<RootFiles> {
        let session = self.toolbox.session().ok()?;
        session.image.as_ref().map(|image| RootFiles::new(&session, image))
    }
}

impl Surroundings for Files<'_> {
    fn has_own_root(&self) -> bool {
        self.toolbox.session().is_ok_and(|session| session.image.is_some())
    }

    fn is_hosts_program(&self, name: &str) -> bool {
        let Some(layout) = self.layout() else { return false };
        if layout.image.is_some() {
            let is_mounted = |path: &Path| *layout.access(path) != Access::Image;
            return self.root_files().is_some_and(|files| files.is_images_program(name, is_mounted));
        }
        let is_planted = |path: &Path| {
            let (top, access) = layout.rule_for(path);
            // Seen from here, a link on the way would not lead where it does in the sandbox.
            let is_in = |folder: &Path, is_hosts: bool| {
                let Ok(own) = path.strip_prefix(top).map(|rest| folder.join(rest)) else { return false };
                let found = |path: &Path| layout.fork.locate(path).and_then(|at| at.symlink_metadata());
                let is_link = |path: &Path| found(path).is_ok_and(|found| found.is_symlink());
                found(&own).is_ok()
                    || !is_hosts && own.ancestors().take_while(|above| *above != folder).any(is_link)
            };
            match access {
                Access::Write => is_in(top, true),
                Access::Overlay { store, .. } => is_in(&store.join("upper"), false),
                Access::Private(store) => is_in(store, false),
                _ => false,
            }
        };
        for folder in std::env::split_paths(self.toolbox.variable("PATH").unwrap_or_default()) {
            let candidate = folder.join(name);
            if folder.is_relative() || is_planted(&candidate) || is_planted(&layout.fork.resolve(&candidate))
            {
                return false;
            }
            if layout.fork.metadata(&candidate).is_ok_and(|found| found.is_file()) {
                break;
            }
        }
        true
    }

    fn steering(&self, words: &[&str], folder: Option<&Path>, lends: bool) -> Vec<String> {
        let Some((program, arguments)) = words.split_first() else { return Vec::new() };
        let remotes = if *program == "git" {
            steering::of_remotes(self.toolbox, folder, arguments)
        } else {
            Vec::new()
        };
        let layout = lends.then(|| self.layout()).flatten();
        remotes
            .into_iter()
            .chain(layout.and_then(|layout| match layout.image {
                Some(_) => steering::of_image(self.root_files(), program),
                None => steering::of_home(self.toolbox, layout, program),
            }))
            .collect()
    }

    fn is_ordinary(&self, path: &Path) -> bool {
        let Some(layout) = self.layout() else { return false };
        let real = layout.fork.resolve(path);
        // A link that is still there leads to something that does not exist yet.
        !layout.fork.locate(&real).is_ok_and(|at| at.is_symlink())
            && real.starts_with(self.toolbox.workspace())
            && *layout.access(&real) == Access::Write
            && !layout.watched.iter().any(|watched| real.starts_with(watched))
    }

    fn must_be_named(&self, permission: &Permission) -> bool {
        match permission {
            Permission::Read(path) => !self.layout().is_some_and(|layout| layout.access(path).shows_host()),
            Permission::Write(path) => !self.layout().is_some_and(|layout| {
                *layout.access(path) == Access::Write
                    && !layout.watched.iter().any(|watched| path.starts_with(watched))
            }),
            // Only the gate looks a name up, so this shows once a job has tried.
            Permission::Net(rule) | Permission::Http(HttpRule { place: rule, .. }) => {
                let (note, session) = (rule.host.private_address_note(), self.toolbox.session());
                let Ok(recent) = session.and_then(|session| list_jobs(&session, RECENT_JOBS)) else {
                    return true;
                };
                recent
                    .jobs
                    .iter()
                    .any(|(_, record)| record.as_ref().is_ok_and(|record| record.notes.contains(&note)))
            }
            _ => true,
        }
    }
}
