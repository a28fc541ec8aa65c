//! Everything that the host decides and a model cannot: workspace, session, configuration, state.

mod folders;
mod fork;
mod grounds;
pub(crate) mod image;
mod job_limit;
mod launcher;
pub(crate) mod steering;
mod store;
mod surroundings;
mod terms;
mod view;
mod workspace;
mod written_secrets;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use stockade_disk::Overlays;
use stockade_engine::ViewClient;
use stockade_jobs::Job;
use stockade_journal::{
    DEFAULT_WORKING_FOLDER, GcExtent, GcReport, Session, Terms, collect_garbage, saved_grants, trust,
};
use stockade_policy::{Config, Credentials, Denials, ErrorCode, Mode, Permission, Refusal, Withheld};
use stockade_view::{
    DEFAULT_SESSION, Inputs, Workspace, load_config, misconfigured, read_config_file, relevant_variables,
};

use crate::approver::Approver;
use crate::author::Author;
pub use folders::Folders;
use folders::{absolute, variable};
pub(crate) use fork::{check_can_run, needs_namespaces};
pub use image::PullListener;
pub(crate) use image::RootFiles;
use job_limit::JobLimit;
pub use view::CallView;

/// The host's choices. What is left out comes from the environment and the current folder.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub workspace: Option<PathBuf>,
    /// Takes the place of the current folder, from which the workspace is found.
    pub start: Option<PathBuf>,
    /// The session works in its image's working folder instead.
    pub no_workspace: bool,
    /// For a verb that drops sessions, which outlast their workspace.
    pub may_lack_workspace: bool,
    pub session: Option<String>,
    pub image: Option<String>,
    pub on_pull: Option<PullListener>,
    pub config: Option<PathBuf>,
    pub mode: Option<Mode>,
    pub allow: Vec<String>,
    pub state: Option<PathBuf>,
    /// `None` is this very program, whose `main` must start with [`crate::run_keeper_if_asked`].
    pub keeper_program: Option<PathBuf>,
    pub approver: Option<Approver>,
}

/// Holds nothing about jobs, so any number of them can serve one session.
#[derive(Debug, Clone)]
pub struct Toolbox {
    inputs: Inputs,
    views: Arc<ViewClient>,
    environment: Vec<(OsString, OsString)>,
    credentials: Arc<Credentials>,
    pub(crate) masked: Vec<(String, OsString)>,
    keeper_program: PathBuf,
    cgroup: Option<PathBuf>,
    approver: Option<Approver>,
    author: Option<Author>,
    job_limit: Option<Arc<JobLimit>>,
    on_pull: Option<PullListener>,
    /// When its session was named. Once that is dropped, the name must not come to mean the host's files.
    had_image: bool,
    terms: Option<Terms>,
    /// Whether this machine allows them, once that has been tried.
    has_namespaces: Arc<OnceLock<bool>>,
}

impl Toolbox {
    pub fn new(options: Options) -> Result<Self, Refusal> {
        check_system(&rustix::system::uname().release().to_string_lossy())?;
        let folders = options.folders()?;
        let home = folders.home.as_ref().and_then(|home| home.canonicalize().ok());
        let workspace =
            (!options.no_workspace).then(|| workspace::find(&options, home.as_deref())).transpose()?;
        workspace.iter().try_for_each(|workspace| workspace::check_apart(workspace, &folders.state))?;
        let sources =
            options.sources(&folders, workspace.as_ref().map(|top| top.join(stockade_view::CONFIG_FILE)))?;

        let session =
            options.session.or(variable("STOCKADE_SESSION").map(|name| name.to_string_lossy().into()));
        let environment: Vec<_> = std::env::vars_os().collect();
        let inputs = Inputs {
            session: String::new(),
            fork: None,
            pinned: None,
            workspace: workspace
                .map_or_else(|| Workspace::in_image(DEFAULT_WORKING_FOLDER.into()), Workspace::live),
            home,
            state: folders.state,
            default_state: folders.default_state,
            sources,
            variables: relevant_variables(&environment),
        };
        let mut toolbox = Self {
            inputs,
            views: Arc::default(),
            cgroup: variable("STOCKADE_CGROUP").map(|path| absolute(path.as_ref())).transpose()?,
            credentials: Credentials::find(&environment).into(),
            environment,
            masked: Vec::new(),
            approver: options.approver,
            author: None,
            job_limit: None,
            on_pull: options.on_pull,
            had_image: false,
            terms: None,
            has_namespaces: Arc::default(),
            keeper_program: options.keeper_program.unwrap_or_else(|| "/proc/self/exe".into()),
        };
        toolbox.enter(&session.as_deref().unwrap_or(DEFAULT_SESSION).parse()?).map(|()| toolbox)
    }

    pub fn workspace(&self) -> &Path {
        self.inputs.workspace.path_inside()
    }

    pub(crate) fn home(&self) -> Option<&Path> {
        self.inputs.home.as_deref()
    }

    #[must_use]
    pub fn with_approver(&self, approver: Approver) -> Self {
        Self { approver: Some(approver), ..self.clone() }
    }

    /// The same, for one of several callers in its session.
    #[must_use]
    pub fn with_author(&self, author: Author) -> Self {
        Self { author: Some(author), ..self.clone() }
    }

    pub(crate) fn author(&self) -> Option<&Author> {
        self.author.as_ref()
    }

    /// The same, in this mode if that is narrower.
    #[must_use]
    pub fn within(&self, mode: Mode) -> Self {
        let mut toolbox = self.clone();
        let widest = &mut toolbox.inputs.sources.widest;
        *widest = Some(widest.map_or(mode, |widest| widest.min(mode)));
        toolbox
    }

    /// The same, without the variables for which `is_withheld` is true. No permission can bring them back.
    #[must_use]
    pub fn withholding(&self, is_withheld: impl Fn(&str, &str) -> bool) -> Self {
        let mut toolbox = self.clone();
        toolbox
            .environment
            .retain(|(name, value)| !is_withheld(&name.to_string_lossy(), &value.to_string_lossy()));
        toolbox.credentials = Credentials::find(&toolbox.environment).into();
        toolbox.inputs.variables = relevant_variables(&toolbox.environment);
        toolbox
    }

    /// The same, as if Stockade had been started with this variable.
    #[must_use]
    pub fn with_variable(&self, name: &str, value: &str) -> Self {
        let mut toolbox = self.withholding(|other, _| other == name);
        toolbox.environment.push((name.into(), value.into()));
        toolbox.credentials = Credentials::find(&toolbox.environment).into();
        toolbox
    }

    /// The same, with more in its `allow` and its `deny`.
    #[must_use]
    pub fn with_permissions(&self, allow: &[Permission], deny: &[Permission]) -> Self {
        let mut toolbox = self.clone();
        toolbox.inputs.sources.allow.extend_from_slice(allow);
        toolbox.inputs.sources.deny.extend_from_slice(deny);
        toolbox
    }

    /// Whether granting it would be in vain.
    pub fn forbids(&self, config: &Config, permission: &Permission) -> bool {
        Denials::new(&config.deny, self.workspace(), self.home()).forbid(permission)
    }

    /// The same, masking this value as it does a secret's.
    #[must_use]
    pub fn masking(&self, name: &str, value: &str) -> Self {
        Self { masked: [&self.masked[..], &[(name.into(), value.into())]].concat(), ..self.clone() }
    }

    /// The same, in another session of the workspace.
    pub fn in_session(&self, name: &str) -> Result<Self, Refusal> {
        let mut toolbox = self.clone();
        toolbox.enter(&name.parse()?).map(|()| toolbox)
    }

    /// The workspace's sessions, each with the time at which a job was last added or removed.
    pub fn sessions(&self) -> Result<Vec<(String, Option<SystemTime>)>, Refusal> {
        self.session()?.siblings()
    }

    /// A folder in the state that the workspace's sessions share.
    pub fn shared_folder(&self, name: &str) -> Result<PathBuf, Refusal> {
        self.session()?.shared_folder(name)
    }

    /// The agent clients that `setup` has connected.
    pub(crate) fn connected_clients(&self) -> Vec<stockade_clients::Client> {
        let user_folder = self.inputs.sources.user_folder.as_deref();
        user_folder.map(|folder| stockade_clients::connected(folder, Path::exists)).unwrap_or_default()
    }

    pub(crate) fn approver(&self) -> Option<&Approver> {
        self.approver.as_ref()
    }

    pub(crate) fn environment(&self) -> &[(OsString, OsString)] {
        &self.environment
    }

    /// The variables that a command does not get under `config`.
    pub(crate) fn withheld(&self, config: &Config) -> Vec<Withheld> {
        self.credentials.withheld(config, &self.environment)
    }

    /// The delegated cgroup that the host has named.
    pub(crate) fn cgroup(&self) -> Option<&Path> {
        self.cgroup.as_deref()
    }

    pub(crate) fn keeper_program(&self) -> &Path {
        &self.keeper_program
    }

    /// How a command line starts that is about this session.
    pub fn command(&self) -> String {
        self.command_for(self.session_name())
    }

    /// The same, for another session of the workspace.
    pub fn command_for(&self, session: &str) -> String {
        stockade_journal::command_for(self.inputs.workspace.identity(), session)
    }

    pub fn session_name(&self) -> &str {
        &self.inputs.session
    }

    /// Read afresh each time, so that an edit applies to the next command. It has the saved grants.
    pub fn config(&self) -> Result<Config, Refusal> {
        let Inputs { sources, state, workspace, session, .. } = &self.inputs;
        let mut config = load_config(sources, |digest| trust::is_trusted(&self.session()?, digest))?;
        if saved_grants::may_exist(state, workspace.identity(), session) {
            config.add_all_saved(saved_grants::load_all(&self.session()?)?, &sources.narrowing);
        }
        Ok(config)
    }

    /// Accepts the workspace's file as it reads now, or withdraws that.
    pub fn set_trust(&self, is_trusted: bool) -> Result<(), Refusal> {
        let no_workspace = || misconfigured("A session with no workspace has no stockade.toml to trust.");
        let path = self.inputs.sources.workspace_file.as_ref().ok_or_else(no_workspace)?;
        let missing = || misconfigured(format!("There is no {} to trust.", path.display()));
        let file = is_trusted.then(|| read_config_file(path)?.ok_or_else(missing)).transpose()?;
        trust::set_trusted(&self.session()?, file.as_ref().map(|file| &*file.digest))
    }

    /// As it was when this toolbox was made. An empty one counts as unset.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment
            .iter()
            .find(|(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| &**value)
    }

    pub fn session(&self) -> Result<Session, Refusal> {
        self.inputs.open_session()
    }

    /// Where the session's files are, if not at their paths on the host. It creates nothing.
    pub fn overlays(&self) -> Result<Overlays, Refusal> {
        if self.is_fork() { Ok(self.session()?.overlays) } else { Ok(Overlays::default()) }
    }

    /// Also true if it was one, and has been dropped.
    pub fn is_fork(&self) -> bool {
        self.inputs.fork.is_some() || self.inputs.present_fork().is_some()
    }

    /// The session that it was forked from, if it is a fork.
    pub fn parent(&self) -> Option<String> {
        self.is_fork().then(|| self.session().ok()?.parent().map(String::from)).flatten()
    }

    /// Enough to open the session later, without holding its descriptors until then.
    pub(crate) fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    pub fn job(&self, id: u64) -> Result<Job, Refusal> {
        Job::open(&self.session()?, id)
    }

    pub fn collect_garbage(&self, extent: GcExtent) -> Result<GcReport, Refusal> {
        let (limits, expired) = (self.config()?.limits, crate::drop_expired(self));
        let session = self.session()?;
        let mut report = collect_garbage(&session, &limits, extent, stockade_engine::sweep_by_tracker);
        report.reclaimed.sessions += expired.as_ref().map_or(0, |expired| expired.sessions);
        let sweeps = [
            expired.map(|expired| expired.bytes).map_err(|refusal| refusal.message),
            crate::forget_old_requests(self).map(|()| 0).map_err(|refusal| refusal.message),
            stockade_forks::collect_garbage(&session).map_err(|error| error.to_string()),
            stockade_forks::remove_unused_roots(self.keeper_program(), &session.root)
                .map_err(|error| error.to_string()),
            self.images(&session)
                .and_then(|images| images.collect_garbage())
                .map_err(|refusal| refusal.message),
        ];
        for swept in sweeps {
            match swept {
                Ok(bytes) => report.reclaimed.bytes += bytes,
                Err(error) => report.errors.push(error),
            }
        }
        Ok(report)
    }
}

/// WSL1 imitates a Linux 4.4 with no Landlock and no pidfds. WSL2 spells the name in lower case.
fn check_system(release: &str) -> Result<(), Refusal> {
    let message =
        "Stockade runs on Linux and WSL2, and this is WSL1: convert it with `wsl --set-version NAME 2`.";
    if release.ends_with("-Microsoft") {
        Err(Refusal::new(ErrorCode::SandboxUnavailable, message))
    } else {
        Ok(())
    }
}

#[test]
fn of_the_two_windows_subsystems_only_the_first_is_refused() {
    assert!(check_system("4.4.0-19041-Microsoft").is_err());
    assert!(check_system("5.15.167.4-microsoft-standard-WSL2").is_ok());
}
