//! Takes a cleared request to a supervisor.

use std::ffi::OsString;
use std::path::PathBuf;

use rustix::fs::Access;
use stockade_jobs::{Job, Launcher, Passthrough};
use stockade_journal::{LockedQuestions, Session, free_room, job_of_key};
use stockade_policy::{Caller, Clearance, ErrorCode, Program, Refusal};
use stockade_view::misconfigured;

use crate::control::CallControl;
use crate::history::{CallTracking, track_launch};
use crate::host::{CallView, RootFiles, Toolbox, image};
use crate::sessions::note_secrets;

const DISK_IS_FULL: &str = "The disk that holds /tmp and Stockade's state is full, and this ran in a little space \
    that was set aside. Stop any job that is filling it, and remove files from /tmp.";

/// A request that may be launched.
#[derive(Debug)]
pub struct Cleared {
    pub clearance: Clearance,
    /// What it was judged by. Launch it at once, so that this still holds.
    pub(crate) view: CallView,
}

#[derive(Debug)]
pub struct Launched {
    pub job: Job,
    /// Where the plan departs from the request.
    pub notes: Vec<String>,
    pub tracking: CallTracking,
}

/// The one way in which a command starts.
pub fn launch(
    toolbox: &Toolbox,
    Cleared { clearance, view }: &Cleared,
    passthrough: Option<Passthrough<'_>>,
    control: Option<&CallControl>,
) -> Result<Launched, Refusal> {
    let config = clearance.config();
    let is_approved = clearance.grant().approval_id.is_some();
    let steady =
        is_approved.then(|| stockade_policy::steady(clearance.request(), config, toolbox.environment()));
    let environment = steady.as_deref().unwrap_or(toolbox.environment());
    let session = view.session();
    let shell = match (&clearance.request().program, &session.image) {
        (Program::Script(_), Some(image)) => RootFiles::new(session, image).shell(config)?,
        (Program::Script(_), None) => find_shell(&config.shell, environment)?,
        (Program::Argv(_), _) => PathBuf::new(),
    };
    let image = session.image.as_ref().map(image::variables);
    note_secrets(toolbox, session, config)?;
    let is_root = rustix::process::geteuid().is_root();
    let launch = |launcher: Launcher<'_>| {
        let layout = launcher.layout.map(|(layout, _)| layout);
        let is_landlock = layout.is_some_and(|layout| !layout.uses_namespaces);
        let tmp = if is_landlock { launcher.session.tmp()? } else { "/tmp".into() };
        let caller = Caller {
            workspace: toolbox.workspace(),
            home: toolbox.home(),
            environment,
            masked: &toolbox.masked,
            withheld: &toolbox.withheld(config),
            shell: &shell,
            is_root,
            is_in_fork: launcher.session.fork.is_some(),
            image: image.as_ref(),
            tmp: &tmp,
            authorities: stockade_sandbox::AUTHORITIES,
        };
        let plan = stockade_policy::plan(clearance, caller)?;
        let slot = match (toolbox.reserve_job(), &plan.plan().key) {
            // A repeated key starts nothing.
            (Some(Err(_)), Some((key, request))) if job_of_key(launcher.session, key, request)?.is_some() => {
                None
            }
            (slot, _) => slot.transpose()?,
        };
        let call = (&*plan.plan().program.preview(), None, true);
        let track = || track_launch(toolbox, view, (config, layout), call, control);
        let (job, mut tracking) = launcher.launch(&plan, passthrough, track)?;
        tracking.started(&job);
        if let Some(slot) = slot.filter(|_| job.is_new()) {
            slot.fill(toolbox.session_name(), job.id());
        }
        if let Some(listener) = control.and_then(|control| control.on_launch.as_ref()) {
            listener(job.id());
        }
        if !view.is_from_engine() {
            // Without one the next call is only slower.
            let _ = view.tracker(toolbox.keeper_program()).start_engine();
        }
        Ok(Launched { job, notes: plan.plan().notes.clone(), tracking })
    };
    let launched = match toolbox.with_launcher(view, config, launch) {
        Err(refusal) if make_room_after(toolbox, &refusal) => {
            let (mut launched, _) = toolbox.with_launcher(view, config, launch)?;
            launched.notes.push(DISK_IS_FULL.into());
            launched
        }
        launched => launched?.0,
    };
    if let Some(id) = &clearance.grant().approval_id {
        // Should this fail, the job's key still keeps it from running twice.
        session.or_log(
            "mark an approval as used",
            LockedQuestions::lock(session).and_then(|questions| questions.spend(id)),
        );
    }
    Ok(launched)
}

/// Whether a full disk may have caused the refusal, and now has room for a launch.
fn make_room_after(toolbox: &Toolbox, refusal: &Refusal) -> bool {
    let free = |session: Session| session.or_log("free the space set aside", free_room(&session));
    matches!(refusal.code, ErrorCode::StateUnavailable | ErrorCode::SandboxUnavailable)
        && toolbox.session().ok().and_then(free) == Some(true)
}

/// Uses the host's `PATH`, so that a call's `env` cannot swap the shell.
fn find_shell(shell: &str, environment: &[(OsString, OsString)]) -> Result<PathBuf, Refusal> {
    let path = environment.iter().find(|(name, _)| name == "PATH");
    let folders = path.into_iter().flat_map(|(_, value)| std::env::split_paths(value));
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
