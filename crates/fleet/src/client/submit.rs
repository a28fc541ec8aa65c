//! Puts a run in the bucket, ready for a workflow to be started on it.

use std::sync::Arc;
use std::time::SystemTime;

use stockade_api::v1::NewFork;
use stockade_api::{ErrorCode, Refusal, name_some};
use stockade_flow::fleet::Notify;
use stockade_flow::parts::{Submission, check, open_trace, prepare};
use stockade_flow::{Event, Flow, Placement, RunOptions};
use stockade_toolbox::store::{Store, generation_at};
use stockade_toolbox::{
    Approvals, Toolbox, describe_session, drop_sessions, fork_on_terms, hidden_paths, portable_denials,
};

use super::cache_of;
use super::repositories::{holding_hidden_files, remove_logins};
use crate::exchange::{Exchange, ObjectId, on_this_machine};
use crate::files::{contents, snapshot};
use crate::ledger::Start;

/// A flow that can go to workers. So far nothing has changed.
pub struct Draft<'a> {
    toolbox: &'a Toolbox,
    flow: Flow,
    store: Arc<Store>,
}

impl<'a> Draft<'a> {
    pub fn new(toolbox: &'a Toolbox, flow: &Flow) -> Result<Self, Refusal> {
        let (config, mut flow) = (toolbox.config()?, flow.clone());
        check(&flow, config.mode, Placement::OnWorkers)?;
        let unsupported =
            |problem: &str| Err(Refusal::new(ErrorCode::Unsupported, format!("Nothing ran: {problem}.")));
        if config.approvals == Approvals::Always {
            return unsupported(
                r#"a worker's calls cannot be put to you, and approvals = "always". Run it without --temporal"#,
            );
        }
        if !toolbox.has_host_workspace() {
            return unsupported("a run on workers needs a workspace on the host. Leave out --no-workspace");
        }
        flow.image = flow.image.or(describe_session(toolbox)?.image).or(config.image);
        let store = Arc::new(toolbox.store()?);
        store.objects()?;
        Ok(Self { toolbox, flow, store })
    }

    /// `engine` and `queue` say where the workflow is going to be. Returns the run's id too.
    pub fn upload(
        self,
        options: &RunOptions,
        engine: &str,
        queue: &str,
        notify: &Notify,
    ) -> Result<(String, Submission), Refusal> {
        let Self { toolbox, flow, store } = self;
        let (trace, past) = open_trace(toolbox, &flow, options)?;
        let (_, mut notes) = prepare(toolbox, &flow, &trace, &past, &mut Vec::new())
            .inspect_err(|_| trace.discard_if_empty())?;
        let salt = getrandom::u32()
            .map_err(|error| Refusal::new(ErrorCode::Internal, format!("Nothing ran: {error}.")))?;
        let (generation, workflow) =
            (generation_at(SystemTime::now()), format!("stockade-{}-{salt:08x}", trace.run));
        let exchange =
            Exchange::new(Arc::clone(&store), cache_of(toolbox, &trace.run)?, &generation, &workflow);
        exchange.set_open(true)?;

        let name = format!("run-{salt:08x}");
        let send = || {
            let (fork, fork_notes) =
                fork_on_terms(toolbox, NewFork { name: Some(name.clone()), ..NewFork::default() }, None)?;
            notes.extend(fork_notes);
            let (files, config) =
                (upload_files(toolbox, &fork, &exchange, &mut notes, notify)?, toolbox.config()?);
            let (run, mode, deny) = (trace.run.clone(), config.mode, portable_denials(toolbox, &config)?);
            let start = exchange.put_value(&Start { run, flow, past, mode, deny, files })?;
            let (engine, queue, store) = (engine.into(), queue.into(), store.address().into());
            let (session, fork) = (toolbox.session_name().into(), name.clone());
            let submission =
                Submission { engine, queue, workflow, store, generation, start, session, fork, notes };
            trace
                .write(Event::Submitted(submission.clone().into()))
                .map_err(on_this_machine)
                .map(|()| submission)
        };
        let submission = send().inspect_err(|_| {
            // Whatever stays holds no work.
            let _ = drop_sessions(toolbox, std::slice::from_ref(&name), true);
            let _ = exchange.set_open(false);
            let _ = stockade_disk::remove_tree(exchange.cache.root());
        })?;
        Ok((trace.run.clone(), submission))
    }
}

/// From the fork, whose files are of one instant.
fn upload_files(
    toolbox: &Toolbox,
    fork: &Toolbox,
    exchange: &Exchange,
    notes: &mut Vec<String>,
    notify: &Notify,
) -> Result<ObjectId, Refusal> {
    let hidden = hidden_paths(toolbox)?;
    let repositories = Vec::from_iter(holding_hidden_files(toolbox.workspace(), &hidden));
    let files = fork.overlays()?.folder(fork.workspace());
    let mut snapshot = files
        .and_then(|files| snapshot(&files, &[&hidden[..], &repositories].concat()))
        .map_err(on_this_machine)?;
    remove_logins(&mut snapshot, &exchange.cache).map_err(on_this_machine)?;
    for (paths, why) in
        [(&snapshot.left_out, "are caches, or cannot travel"), (&repositories, "track a file that is hidden")]
    {
        let note = (!paths.is_empty())
            .then(|| format!("These {why}, so the workers lack them: {}.", name_some(paths)));
        notes.extend(note.inspect(|note| notify(note)));
    }

    let ids = contents(snapshot.changes.iter().map(|change| &change.after));
    let bytes = bytesize::ByteSize(ids.iter().map(|(_, size)| size).sum());
    notify(&format!("Sending what the store lacks of the workspace. Files: {}, of {bytes}.", ids.len()));
    exchange
        .upload(&Vec::from_iter(ids.into_iter().filter_map(|id| Some((id, snapshot.sources.get(&id)?)))))?;
    exchange.put_value(&snapshot.changes)
}
