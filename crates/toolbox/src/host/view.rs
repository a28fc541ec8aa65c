//! What a session sees: from the engine where one runs, and otherwise worked out here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_disk::Overlays;
use stockade_engine::{CachedView, TrackerClient};
use stockade_files::View;
use stockade_jobs::BorrowedFiles;
use stockade_journal::{Session, saved_rules};
use stockade_policy::{BackendChoice, Config, Mode, Permission, Refusal, expand};
use stockade_sandbox::{Access, Layout, Stamp};
use stockade_view::{FilePolicy, draw, unique_stamp};

use super::Toolbox;

/// The session, its configuration and its files, as they were when a call began.
#[derive(Debug, Clone)]
pub struct CallView {
    view: Arc<CachedView>,
    /// Only the engine gives one.
    stamp: Option<Stamp>,
}

impl CallView {
    pub(crate) fn session(&self) -> &Session {
        &self.view.session
    }

    /// With the saved rules.
    pub(crate) fn config(&self) -> &Config {
        &self.view.config
    }

    pub(crate) fn tracker<'a>(&'a self, program: &'a Path) -> TrackerClient<'a> {
        TrackerClient::new(self.session(), program).reusing(&self.view.tracker)
    }

    pub(crate) fn is_from_engine(&self) -> bool {
        self.stamp.is_some()
    }

    /// If it has the one for this policy.
    pub(super) fn layout(&self, policy: &FilePolicy) -> Option<(Arc<Layout>, Stamp)> {
        let is_for_this = FilePolicy::first_choice(self.config()).as_ref() == Some(policy);
        self.view.layout.clone().zip(self.stamp).filter(|_| is_for_this)
    }
}

impl Toolbox {
    /// A change that was complete before this call is in it.
    pub(crate) fn call_view(&self) -> Result<CallView, Refusal> {
        if let Some((view, stamp)) = self.views.ask(&self.inputs, None) {
            return Ok(CallView { view, stamp: Some(stamp) });
        }
        let (session, mut config) = (self.session()?, self.config()?);
        config.rules.extend(saved_rules::load(&session)?);
        Ok(CallView {
            view: CachedView { session, config, layout: None, tracker: Default::default() }.into(),
            stamp: None,
        })
    }

    /// The engine's layout for the configuration as it stands, if that has this policy.
    fn usual_layout(&self, policy: &FilePolicy) -> Option<(Arc<Layout>, Stamp)> {
        let (view, stamp) = self.views.ask(&self.inputs, None)?;
        CallView { view, stamp: Some(stamp) }.layout(policy)
    }

    pub(super) fn layout(&self, policy: &FilePolicy) -> Result<(Arc<Layout>, Stamp), Refusal> {
        if let Some(usual) = self.usual_layout(policy) {
            return Ok(usual);
        }
        let cached = self.views.ask(&self.inputs, Some(policy));
        let cached = cached.and_then(|(view, stamp)| Some((view.layout.clone()?, stamp)));
        let draw = || draw(&self.inputs, policy).map_err(|refusal| self.blame_saved_grant(refusal));
        cached.map_or_else(|| Ok((draw()?.into(), unique_stamp()?)), Ok)
    }

    /// Whoever looked for such a permission in the configuration's files would not find it.
    fn blame_saved_grant(&self, mut refusal: Refusal) -> Refusal {
        let is_cause = |saved: &Permission| refusal.message.starts_with(&format!("{saved} "));
        if self.config().is_ok_and(|config| config.saved.iter().any(is_cause)) {
            refusal.message +=
                " It is a saved grant, which the user can remove with `stockade allow --forget`.";
        }
        refusal
    }

    /// The files as the file tools may have them: as a command of this session would.
    pub(crate) fn view(&self, config: &Config, fork: Option<&BorrowedFiles>) -> Result<View, Refusal> {
        let is_confined = config.mode != Mode::FullAccess;
        let layout = is_confined
            .then(|| self.layout(&FilePolicy::new(config, fork.is_some() || self.uses_namespaces(config))));
        let session = fork.map(|_| self.session()).transpose()?;
        let (overlays, image) = session.map(|session| (session.overlays, session.image)).unwrap_or_default();
        let own_home = image.map(|image| super::image::variables(&image).get("HOME").map(PathBuf::from));
        Ok(View {
            mounted: fork.map(|fork| fork.folders.clone()).unwrap_or_default(),
            workspace: self.workspace().into(),
            home: own_home.unwrap_or_else(|| self.inputs.home.clone()).filter(|home| home.is_absolute()),
            mode: config.mode,
            layout: layout.transpose()?.map(|(layout, _)| Arc::unwrap_or_clone(layout)),
            unreadable: if is_confined { self.denied_reads(config, &overlays).collect() } else { Vec::new() },
        })
    }

    /// The backends differ in where `/tmp` and the caches are.
    fn uses_namespaces(&self, config: &Config) -> bool {
        if config.backend != BackendChoice::Auto {
            return config.backend == BackendChoice::Namespaces;
        }
        let probe = || {
            self.with_launcher(&self.call_view().ok()?, config, |launcher| launcher.probe())
                .ok()
                .map(|(_, why_not)| why_not.is_none())
        };
        let known = self.has_namespaces.get().copied();
        known.or_else(|| probe().inspect(|&has| _ = self.has_namespaces.set(has))).unwrap_or(true)
    }

    fn denied_reads(&self, config: &Config, overlays: &Overlays) -> impl Iterator<Item = PathBuf> {
        let paths = config
            .deny
            .iter()
            .filter(|denied| matches!(denied, Permission::Read(_)))
            .filter_map(Permission::path);
        let paths = paths
            .filter_map(|path| expand(path, self.workspace(), self.home()))
            .map(|path| overlays.resolve(&path));
        // A denial above the workspace leaves the workspace itself.
        paths.filter(|path| path == self.workspace() || !self.workspace().starts_with(path))
    }

    /// The configured one, drawn in a way that creates nothing.
    pub(crate) fn configured_layout(&self, config: &Config) -> Result<Arc<Layout>, Refusal> {
        let policy = FilePolicy::new(config, true);
        // Drawing one that may write would create the paths that are granted and missing.
        let read_only = || self.layout(&FilePolicy { may_write: false, ..policy.clone() });
        self.usual_layout(&policy).map_or_else(read_only, Ok).map(|(layout, _)| layout)
    }

    /// What must be neither copied nor shown, from the workspace. A job that runs outside the sandbox changes
    /// nothing in that, so without a `layout` the configured one is drawn.
    pub(crate) fn hidden(&self, config: &Config, layout: Option<&Layout>) -> Result<Vec<PathBuf>, Refusal> {
        let drawn = layout.is_none().then(|| self.configured_layout(config)).transpose()?;
        let layout = layout.or(drawn.as_deref());
        let rules = layout.into_iter().flat_map(|layout| layout.rules_below(self.workspace()));
        let hidden = rules.filter(|(_, access)| **access == Access::Hidden).map(|(path, _)| path.clone());
        let relative = |path: PathBuf| path.strip_prefix(self.workspace()).ok().map(Path::to_owned);
        let none = Overlays::default();
        Ok(hidden
            .chain(self.denied_reads(config, layout.map_or(&none, |layout| &layout.fork)))
            .filter_map(relative)
            .collect())
    }
}
