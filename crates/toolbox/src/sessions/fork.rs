use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Instant;

use stockade_api::v1::{NewFork, SessionTerms};
use stockade_api::{ForkResult, Refusal, name_some};
use stockade_forks::{Copied, LayerStore, Parent, check_names, create};
use stockade_jobs::probe::check_forks_work;
use stockade_journal::{AuditEvent, SessionName, audit, unusable};
use stockade_policy::BackendChoice;
use stockade_sandbox::Access;

use super::create::{new_name, read_terms};
use crate::control::{CallControl, Progress};
use crate::host::{Toolbox, needs_namespaces};

/// Makes all of them, or none.
pub fn fork_session(
    toolbox: &Toolbox,
    names: &[String],
    control: Option<&CallControl>,
) -> Result<ForkResult, Refusal> {
    make_forks(toolbox, names, &SessionTerms::default(), control)
}

/// Returns the fork's tools, which are for that very session, and the notes on it.
pub fn fork_on_terms(
    toolbox: &Toolbox,
    NewFork { name, terms }: NewFork,
    control: Option<&CallControl>,
) -> Result<(Toolbox, Vec<String>), Refusal> {
    let name = name.map_or_else(|| new_name("fork"), Ok)?;
    let result = make_forks(toolbox, std::slice::from_ref(&name), &terms, control)?;
    Ok((toolbox.existing_session(&name)?, result.notes))
}

fn make_forks(
    toolbox: &Toolbox,
    names: &[String],
    terms: &SessionTerms,
    control: Option<&CallControl>,
) -> Result<ForkResult, Refusal> {
    let (narrowing, ttl_ms) = read_terms(terms)?;
    let parse =
        |name: &String| name.parse().map_err(|why| Refusal::invalid(format!("No fork was made: {why}")));
    let parsed: Vec<SessionName> = names.iter().map(parse).collect::<Result<_, _>>()?;
    let (session, config) = toolbox.working_session()?;
    check_names(&session, &parsed)?;
    narrowing.check(&config)?;
    if config.backend == BackendChoice::Landlock {
        return Err(needs_namespaces());
    }
    toolbox.recover_writes(&session)?;
    let layout = toolbox.configured_layout(&config)?;
    let repository = layout.git.elsewhere.as_deref();
    let in_repository = repository.into_iter().flat_map(|folder| layout.rules_below(folder));
    let in_repository =
        in_repository.filter(|(_, access)| **access == Access::Hidden).map(|(path, _)| path.clone());
    let in_workspace =
        toolbox.hidden(&config, Some(&layout))?.into_iter().map(|path| toolbox.workspace().join(path));
    let hidden = in_workspace.chain(in_repository).collect();
    let parent = Parent {
        session: &session,
        repository,
        hidden,
        program: toolbox.keeper_program(),
        further: (&narrowing, ttl_ms),
    };
    let store = LayerStore::lock(&session.workspace_dir).map_err(unusable)?;
    let (scratch, verdict) = (store.draft().map_err(unusable)?, OnceLock::new());
    let check = || verdict.get_or_init(|| check_forks_work(toolbox.keeper_program(), &scratch.path));

    let started = Instant::now();
    let report = |Copied { files, bytes }| {
        if let Some(listener) = control.and_then(|control| control.listener.as_ref()) {
            let output =
                format!("Copying the workspace for the fork: {files} files, {}", bytesize::ByteSize(bytes));
            listener(Progress { job_id: 0, waited: started.elapsed(), output });
        }
        !control.is_some_and(CallControl::is_canceled) && check().is_ok()
    };
    let created = std::thread::scope(|scope| {
        // Beside the copying. Without that thread, it is done when the answer is needed.
        let _ = std::thread::Builder::new().spawn_scoped(scope, check);
        create(&store, &parent, &parsed, &report, || check().is_ok())
    });
    let created = check().clone().and(created)?;

    let mut result = ForkResult::default();
    (result.forks, result.parent) = (names.into(), session.name().into());
    (result.copied_files, result.copied_bytes) = (created.copied.files, created.copied.bytes);
    let note = |paths: &[PathBuf], what: &str| {
        let shown: Vec<&Path> =
            paths.iter().map(|path| path.strip_prefix(toolbox.workspace()).unwrap_or(path)).collect();
        let shown: Vec<&Path> =
            shown.into_iter().map(|path| if path == Path::new("") { ".".as_ref() } else { path }).collect();
        (!paths.is_empty()).then(|| format!("{what}: {}.", name_some(&shown)))
    };
    result.notes.extend(note(
        &created.restless,
        "These kept changing while they were copied, so they are NOT all as of one instant",
    ));
    result.notes.extend(note(&created.unreadable, "This user cannot read these, so the fork has empty ones"));
    let audited = audit::append(&session, &AuditEvent::Fork { names }, &config.limits);
    result.notes.extend(audited.err().map(|refusal| format!("The audit log lacks this fork. {refusal}")));
    Ok(result)
}

/// Returns a toolbox for the new fork, too.
pub fn fork_with_new_name(
    toolbox: &Toolbox,
    control: Option<&CallControl>,
) -> Result<(Toolbox, ForkResult), Refusal> {
    let name = new_name("fork")?;
    let result = fork_session(toolbox, std::slice::from_ref(&name), control)?;
    Ok((toolbox.in_session(&name)?, result))
}
