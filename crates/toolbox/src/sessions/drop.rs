use std::collections::BTreeSet;

use stockade_api::{DropResult, ErrorCode, Refusal, in_words};
use stockade_changes::summarize;
use stockade_engine::{Freshness, TrackerClient};
use stockade_forks::{ForkNames, LayerStore, give_back_strays, remove_root, remove_session, unmerged_work};
use stockade_jobs::Job;
use stockade_journal::{
    AuditEvent, DEFAULT_SESSION, History, LockedQuestions, Session, audit, list_jobs, unusable,
};

use crate::host::Toolbox;
use crate::tools::stop_each;

const SHOWN: usize = 5;

/// Unless it is `forced`, none goes if any is a fork with work that has not been merged.
pub fn drop_sessions(toolbox: &Toolbox, names: &[String], forced: bool) -> Result<DropResult, Refusal> {
    let (own, limits, forks) = (toolbox.session()?, toolbox.config()?.limits, ForkNames::new());
    let names: BTreeSet<&String> = names.iter().collect();
    let store = LayerStore::lock(&own.workspace_dir).map_err(unusable)?;
    let objection = |session: &Session| (!forced).then(|| would_lose(&store, session, &forks)).flatten();
    let mut objections = Vec::new();
    for name in &names {
        objections.extend(objection(&own.sibling(name)?));
    }
    if !objections.is_empty() {
        let more = objections.len().checked_sub(SHOWN + 1).map(|more| format!(" So have {} more.", more + 1));
        let message = format!(
            "Nothing was dropped. {}{} Merge that with `{} merge {}`, or give it up with --force.",
            objections[..objections.len().min(SHOWN)].join(" "),
            more.unwrap_or_default(),
            toolbox.command_for(&merge_target(&own, &names)),
            names.first().filter(|_| names.len() == 1).map_or("NAME", |only| only)
        );
        return Err(Refusal::new(ErrorCode::Conflict, message));
    }

    let mut result = DropResult::default();
    let mut drop_one = |name: &String| {
        let session = own.sibling(name)?;
        let live: Vec<u64> = list_jobs(&session, 0)?.jobs.into_iter().map(|(id, _)| id).collect();
        // Without its terms, which may be what is wrong with it.
        let has_stopped = !stop_each(live, |id| Job::open(&session, id))?.is_empty();
        if has_stopped {
            // So that the tracker is done with their records.
            let _ = TrackerClient::new(&session, toolbox.keeper_program()).refresh_history(Freshness::Jobs);
        }
        let _writes = History::open(&session)?.lock_writes().map_err(unusable)?;
        LockedQuestions::lock(&session)?.withdraw_own()?;
        let program = toolbox.keeper_program();
        let left = give_back_strays(program, &session).err();
        result.notes.extend(
            left.map(|error| format!("Some files may still belong to a user of {name}'s image: {error}.")),
        );
        // A job or a file tool may have written since the first look.
        let mut late = None;
        let may_go = || {
            late = objection(&session);
            late.is_none()
        };
        let and_root =
            || session.image.as_ref().map(|image| remove_root(program, session.state_path(), image));
        let removed = remove_session(&store, &session, may_go, and_root);
        let busy = || {
            Refusal::new(
                ErrorCode::Conflict,
                late.unwrap_or_else(|| format!("A job runs in {name}, and has not ended.")),
            )
        };
        let (bytes, root) = removed.map_err(unusable)?.ok_or_else(busy)?;
        result.bytes += bytes;
        match root {
            Some(Err(error)) => result
                .notes
                .push(format!("What {name} had changed of its image is left for `stockade gc`: {error}.")),
            removed => result.bytes += removed.and_then(Result::ok).unwrap_or(0),
        }
        let audited = audit::append(&session, &AuditEvent::Drop { forced }, &limits);
        result.notes.extend(audited.err().map(|refusal| format!("The audit log lacks this. {refusal}")));
        Ok::<_, Refusal>(())
    };
    // The youngest first, while each still has the parent that it is compared with.
    let mut order: Vec<&String> = names.into_iter().collect();
    order.sort_by_cached_key(|name| {
        std::cmp::Reverse(own.sibling(name).map_or(0, |session| stockade_forks::depth(&session)))
    });
    let mut dropped = Vec::new();
    let done = order.into_iter().try_for_each(|name| drop_one(name).map(|()| dropped.push(name.clone())));
    result.bytes += own.or_log("remove unused layers", store.sweep(&own)).unwrap_or(0);
    done.map_err(|refusal| {
        let gone = if dropped.is_empty() { "none".into() } else { stockade_api::name_some(&dropped) };
        Refusal::new(
            ErrorCode::Unconfirmed,
            format!("Not all were dropped, and jobs may have been stopped. {refusal} Dropped: {gone}."),
        )
    })?;
    dropped.sort();
    result.dropped = dropped;
    Ok(result)
}

/// The parent of the first that has one, unless that is gone.
fn merge_target(own: &Session, names: &BTreeSet<&String>) -> String {
    let parent = names.iter().find_map(|name| Some(own.sibling(name).ok()?.parent()?.to_owned()));
    parent.filter(|parent| own.sibling(parent).is_ok()).unwrap_or(DEFAULT_SESSION.into())
}

/// In a sentence.
fn would_lose(store: &LayerStore, session: &Session, forks: &ForkNames) -> Option<String> {
    let name = session.parent().map(|_| session.name())?;
    match unmerged_work(store, session, forks) {
        Ok(None) => None,
        Ok(Some(work)) => {
            let files = (!work.entries.is_empty()).then(|| in_words(&summarize(&work.entries)));
            let all: Vec<String> =
                files.into_iter().chain((!work.commits.is_empty()).then(|| "commits".into())).collect();
            Some(format!("{name} has work that is not merged: {}.", all.join("; ")))
        }
        Err(error) => Some(format!("Whether {name} has work that is not merged cannot be told ({error}).")),
    }
}
