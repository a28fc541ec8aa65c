//! Everything that the host decides and a model cannot: workspace, session, configuration, state.

mod config;
mod layout;
mod workspace;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use stockade_jobs::{Job, Launcher, Passthrough, Reclaimed, Session, SessionName};
use stockade_policy::{Caller, Config, ErrorCode, Mode, Program, Refusal, Request};

use config::Sources;

/// The host's choices. What is left out comes from the environment and the current folder.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub workspace: Option<PathBuf>,
    pub session: Option<String>,
    pub config: Option<PathBuf>,
    pub mode: Option<Mode>,
    pub allow: Vec<String>,
    pub state: Option<PathBuf>,
    /// `None` is this very program, whose `main` must start with [`crate::run_keeper_if_asked`].
    pub keeper_program: Option<PathBuf>,
}

/// Holds nothing about jobs, so any number of them can serve one session.
#[derive(Debug, Clone)]
pub struct Toolbox {
    workspace: PathBuf,
    session: SessionName,
    state: PathBuf,
    /// Where other callers keep their state when nothing says otherwise.
    default_state: Option<PathBuf>,
    home: Option<PathBuf>,
    sources: Sources,
    environment: Vec<(OsString, OsString)>,
    keeper_program: PathBuf,
    cgroup: Option<PathBuf>,
}

impl Toolbox {
    pub fn new(options: Options) -> Result<Self, Refusal> {
        if let Some(permission) = options.allow.first() {
            return Err(misconfigured(format!(
                "This version cannot grant `--allow {permission}`. Remove the flag."
            )));
        }
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let base_folder = |name, fallback| {
            let set = variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
            set.or_else(|| Some(home.as_ref()?.join(fallback))).map(|base| base.join("stockade"))
        };
        let absolute = |path: PathBuf| {
            let made = std::path::absolute(&path).map(|path| path.components().collect::<PathBuf>());
            made.map_err(|error| misconfigured(format!("{path:?} is not a usable path: {error}.")))
        };

        let default_state = base_folder("XDG_STATE_HOME", ".local/state");
        let user_folder = base_folder("XDG_CONFIG_HOME", ".config");
        let state =
            options.state.or(variable("STOCKADE_STATE_DIR").map(PathBuf::from)).or(default_state.clone());
        let state = state.ok_or_else(|| {
            misconfigured("There is no home folder to keep state in. Set STOCKADE_STATE_DIR.")
        })?;
        let home = home.and_then(|home| home.canonicalize().ok());
        let workspace = workspace::find(options.workspace.as_deref(), home.as_deref())?;
        let state = absolute(state)?;
        workspace::check_apart(&workspace, &state)?;

        let session =
            options.session.or(variable("STOCKADE_SESSION").map(|name| name.to_string_lossy().into()));
        Ok(Self {
            session: session.as_deref().unwrap_or("default").parse()?,
            state,
            default_state,
            home,
            sources: Sources {
                user_folder,
                workspace_file: workspace.join(workspace::CONFIG_FILE),
                explicit_file: options.config.map(absolute).transpose()?,
                mode: options.mode,
            },
            workspace,
            cgroup: variable("STOCKADE_CGROUP").map(|path| absolute(path.into())).transpose()?,
            environment: std::env::vars_os().collect(),
            keeper_program: options.keeper_program.unwrap_or_else(|| "/proc/self/exe".into()),
        })
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub(crate) fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// The delegated cgroup that the host has named.
    pub(crate) fn cgroup(&self) -> Option<&Path> {
        self.cgroup.as_deref()
    }

    pub(crate) fn session_name(&self) -> &str {
        self.session.as_str()
    }

    /// Read afresh each time, so that an edit applies to the next command.
    pub fn config(&self) -> Result<Config, Refusal> {
        self.sources.load()
    }

    pub(crate) fn session(&self) -> Result<Session, Refusal> {
        Session::open(&self.state, &self.workspace, &self.session)
    }

    pub fn job(&self, id: u64) -> Result<Job, Refusal> {
        self.session()?.job(id)
    }

    /// The one way in which a command starts. Also returns where the plan departs from the request.
    pub fn launch(
        &self,
        request: Request,
        passthrough: Option<Passthrough<'_>>,
    ) -> Result<(Job, Vec<String>), Refusal> {
        let config = self.config()?;
        let shell = match request.program {
            Program::Script(_) => self.find_shell(&config.shell)?,
            Program::Argv(_) => PathBuf::new(),
        };
        let is_root = rustix::process::geteuid().is_root();
        let caller =
            Caller { workspace: &self.workspace, environment: &self.environment, shell: &shell, is_root };
        let plan = stockade_policy::plan(request, &config, caller)?.authorize()?;
        let job = self.with_launcher(config.mode, |launcher| launcher.launch(&plan, passthrough))?;
        Ok((job, plan.plan().notes.clone()))
    }

    pub(crate) fn with_launcher<T>(
        &self,
        mode: Mode,
        action: impl FnOnce(Launcher<'_>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let session = self.session()?;
        let layout = (mode != Mode::FullAccess).then(|| self.layout(&session, mode)).transpose()?;
        action(Launcher {
            session: &session,
            keeper_program: &self.keeper_program,
            layout: layout.as_ref(),
            cgroup: self.cgroup(),
        })
    }

    pub fn collect_garbage(&self, all: bool) -> Result<Reclaimed, Refusal> {
        self.session()?.collect_garbage(&self.config()?.limits, all)
    }

    /// Uses the host's `PATH`, so that a call's `env` cannot swap the shell.
    fn find_shell(&self, shell: &str) -> Result<PathBuf, Refusal> {
        let path = self.environment.iter().find(|(name, _)| name == "PATH");
        let folders = std::env::split_paths(path.map_or("".as_ref(), |(_, path)| path.as_os_str()));
        let candidates = folders.chain(["/usr/bin".into(), "/bin".into()]).map(|folder| folder.join(shell));
        candidates
            .filter(|candidate| candidate.is_absolute())
            .find(|candidate| rustix::fs::access(candidate, Access::EXEC_OK).is_ok() && candidate.is_file())
            .ok_or_else(|| {
                misconfigured(format!(
                    "The shell {shell:?} was not found. Install it, or set `shell` in the user's config file."
                ))
            })
    }
}

fn misconfigured(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidConfig, message)
}
