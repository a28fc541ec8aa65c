use std::io;
use std::path::{Path, PathBuf};

use stockade_api::{ErrorCode, MergeResult, MergeSide, Refusal, Status, in_words, name_some, printable};
use stockade_changes::{Entry, Node, Step, summarize};
use stockade_engine::{Freshness, TrackerClient, Writer};
use stockade_forks::{Destination, LayerStore, Merge};
use stockade_guards::{note_on_obeyed, obeyed_files};
use stockade_journal::{Session, command_for, lent_secrets, list_jobs, unusable};
use stockade_policy::Mode;

use crate::files::{Files, Intent, with_files};
use crate::history::refresh_history;
use crate::host::{RootFiles, Toolbox};

const SHOWN_CONFLICTS: usize = 200;

/// Brings the fork's work into the toolbox's session. A conflict is a result, and changes nothing.
pub fn merge_fork(toolbox: &Toolbox, name: &str, prefer: Option<MergeSide>) -> Result<MergeResult, Refusal> {
    let prepare = |session: &Session| {
        // So that what jobs have changed so far comes before the merge in the history.
        refresh_history(toolbox, session, Freshness::Jobs)?;
        // It takes back what is half written if this process is killed. Without it, the next call does.
        let _ = TrackerClient::new(session, toolbox.keeper_program()).start_engine();
        Ok(())
    };
    with_fork(toolbox, name, prepare, |files, fork, store| {
        files
            .session
            .image
            .iter()
            .try_for_each(|_| lent_secrets::pass_on(fork, &files.session.dir))
            .map_err(unusable)?;
        files.check_may_write()?;
        let (intent, mut planned) =
            (Intent { cause: format!("merge {name}"), details: &[], control: None }, None);
        let plan = |writer: &Writer<'_>, _: &mut _| {
            let steps = with_destination(files, writer, |into| {
                let merge = planned.insert(Merge::plan(store, fork, into, prefer).map_err(refuse)?);
                if !merge.conflicts.is_empty() || merge.work.is_empty() {
                    return Ok(Vec::new());
                }
                let steps = steps(files, merge, name)?;
                merge.begin(store, fork, into).map_err(refuse).map(|()| steps)
            })?;
            Ok((String::new(), steps))
        };
        let (written, _writer) = files.write_locked(intent, false, plan)?;
        let Some(mut merge) = planned else { return Err(refuse(io::ErrorKind::InvalidInput.into())) };
        let mut result = outline(fork, &merge);
        if written.has_failed {
            return Err(Refusal::new(
                ErrorCode::Unconfirmed,
                format!("The merge {} {}", written.headline, written.notes.join(" ")),
            ));
        }
        if merge.conflicts.is_empty() && !merge.work.is_empty() {
            let ended = merge.end(store, written.changed.change_id);
            result.notes.extend(
                ended.err().map(|error| format!("The next merge may bring these changes again: {error}.")),
            );
        }
        if !merge.entries.is_empty() && merge.conflicts.is_empty() {
            // The result says already how to undo it.
            result.notes.extend(written.notes.into_iter().filter(|note| !note.contains("undo_changes with")));
            result.change_id = written.changed.change_id;
            // Under a layout, the write has named some already.
            let mut obeyed = notes_on_obeyed(toolbox, files, &merge);
            obeyed.retain(|note| !result.notes.contains(&files.masker.mask_whole(note)));
            result.notes.extend(obeyed);
        }
        Ok(finish(files, result, &merge, name, false))
    })
}

/// Says what [`merge_fork`] would do now, and adds nothing to the history.
pub fn check_merge(toolbox: &Toolbox, name: &str, prefer: Option<MergeSide>) -> Result<MergeResult, Refusal> {
    let prepare = |_: &Session| Ok(());
    with_fork(toolbox, name, prepare, |files, fork, store| {
        let writer = Writer::lock(&files.session, &files.view.mounted, false)?;
        let merge =
            with_destination(files, &writer, |into| Merge::plan(store, fork, into, prefer).map_err(refuse))?;
        let mut result = outline(fork, &merge);
        if merge.conflicts.is_empty() {
            match files.config.mode {
                Mode::ReadOnly => {
                    result.notes.push("The mode is read-only, so the merge itself needs another.".into())
                }
                _ => drop(steps(files, &merge, name)?),
            }
            result.notes.extend(notes_on_obeyed(toolbox, files, &merge));
        }
        Ok(finish(files, result, &merge, name, true))
    })
}

fn with_fork(
    toolbox: &Toolbox,
    name: &str,
    prepare: impl FnOnce(&Session) -> Result<(), Refusal>,
    action: impl FnOnce(&Files<'_>, &Session, &LayerStore) -> Result<MergeResult, Refusal>,
) -> Result<MergeResult, Refusal> {
    let session = toolbox.session()?;
    let store = LayerStore::lock(&session.workspace_dir).map_err(unusable)?;
    let fork = session.sibling(name)?;
    if fork.fork.is_none() || name == session.name() {
        let problem = if fork.fork.is_none() {
            "is no fork, and works on the host's own files"
        } else {
            "is this very session"
        };
        return Err(Refusal::invalid(format!(
            "Nothing was merged: {name} {problem}. The command is `stockade --session TARGET merge FORK`."
        )));
    }
    toolbox.in_session(name)?.recover_writes(&fork)?;
    prepare(&session)?;
    with_files(toolbox, |files| action(files, &fork, &store))
}

fn with_destination<T>(
    files: &Files<'_>,
    writer: &Writer<'_>,
    action: impl FnOnce(&Destination<'_>) -> T,
) -> T {
    let check_readable = |path: &Path| files.view.check_readable(path);
    action(&Destination {
        session: &files.session,
        mounted: &files.view.mounted,
        blobs: &writer.blobs(),
        check_readable: &check_readable,
    })
}

fn refuse(error: io::Error) -> Refusal {
    let Refusal { code, message, .. } = match error.downcast::<Refusal>() {
        Ok(refusal) => refusal,
        Err(error) if error.kind() == io::ErrorKind::StorageFull => unusable(error),
        Err(error) => Refusal::new(ErrorCode::FileSystem, format!("{}.", printable(&error.to_string()))),
    };
    Refusal::new(code, format!("Nothing was merged: {message}"))
}

/// Only what a command of the target could write.
fn steps(files: &Files<'_>, merge: &Merge, name: &str) -> Result<Vec<(PathBuf, Step)>, Refusal> {
    let view = &files.view;
    let check = |path: &Path, removes: bool| {
        view.check_writable(path, removes).map_err(|refusal| {
            let fix = format!(
                "To merge it all the same, run `{} merge {name} --mode full-access`.",
                files.session.command()
            );
            Refusal::new(refusal.code, format!("Nothing was merged: {refusal} {fix}"))
        })
    };
    merge.delivery.objects.iter().try_for_each(|objects| check(objects, false).map(drop))?;
    let step = |(entry, is_unrecorded): (&Entry, bool)| {
        let path = view.workspace.join(&entry.path);
        let (host, is_pinned) = check(&path, entry.clears())?;
        let mut step = Step::new(Entry { path: host, ..entry.clone() }, is_pinned);
        step.is_unrecorded = is_unrecorded;
        Ok((path, step))
    };
    let branches = merge.delivery.entries.iter().map(|entry| (entry, true));
    merge.entries.iter().map(|entry| (entry, false)).chain(branches).map(step).collect()
}

/// By the layout of the workspace mode, whatever the mode is. Only full access gets past what that protects.
fn notes_on_obeyed(toolbox: &Toolbox, files: &Files<'_>, merge: &Merge) -> Vec<String> {
    let own = files.view.layout.as_ref().filter(|_| files.config.mode == Mode::Workspace);
    let drawn = own.is_none().then(|| toolbox.workspace_mode_layout(&files.config)).flatten();
    let Some(layout) = own.or(drawn.as_deref()) else {
        return vec!["Which of these files the host obeys is UNKNOWN, so review them all.".into()];
    };
    let changed = merge.entries.iter().filter(|entry| !entry.nodes().all(Node::is_folder));
    let paths: Vec<PathBuf> = changed.map(|entry| layout.workspace.join(&entry.path)).collect();
    let note = |why: &str, applies: &dyn Fn(&PathBuf) -> bool| {
        let named: Vec<String> =
            paths.iter().filter(|path| applies(path)).map(|path| files.view.show(path)).collect();
        (!named.is_empty())
            .then(|| format!("Changed, and {why}: {}. Have the user review it.", name_some(&named)))
    };
    let obeyed = obeyed_files(layout);
    let linked = note("obeyed on the host, since a link among its settings or hooks leads there", &|path| {
        obeyed.contains(path) && note_on_obeyed(layout, std::slice::from_ref(path)).is_none()
    });
    let why = "protected from commands, since an agent client, git on the host or Stockade obeys it, or `deny` names it";
    let protected = note(why, &|path| {
        !layout.access(path).is_writable() || layout.watched.iter().any(|watched| path.starts_with(watched))
    });
    [note_on_obeyed(layout, &paths), linked, protected].into_iter().flatten().collect()
}

/// All that is known before anything is written.
fn outline(fork: &Session, merge: &Merge) -> MergeResult {
    let (mut result, name) = (MergeResult::default(), fork.name());
    let text = |path: &PathBuf| path.to_string_lossy().into_owned();
    result.conflicts = merge.conflicts.iter().map(|(path, _)| text(path)).collect();
    if !result.conflicts.is_empty() {
        result.status = Status::Failed;
        return result;
    }
    result.changes = (!merge.entries.is_empty()).then(|| summarize(&merge.entries));
    result.branches = merge.delivery.branches.iter().map(|branch| branch.name.clone()).collect();
    result.notes.extend(merge.delivery.notes.iter().cloned());
    let settled = &merge.settled;
    result.notes.extend((!settled.is_empty()).then(|| {
        format!("At a conflict, the preferred side's whole file is taken: {}.", name_some(settled))
    }));
    let ignored = &merge.work.ignored;
    result.notes.extend((!ignored.is_empty()).then(|| {
        format!("What {name} has changed in ignored folders stays behind: {}.", name_some(ignored))
    }));
    result.left_behind = ignored.iter().map(text).collect();
    result.notes.extend((!merge.kept_folders.is_empty()).then(|| {
        format!(
            "One side has removed or renamed these folders, which stay for the other files in them: {}.",
            name_some(&merge.kept_folders)
        )
    }));
    for (path, cause) in merge.work.commits.stuck.iter().chain(&merge.delivery.stuck) {
        let path = text(&path.join(".git"));
        result
            .notes
            .push(format!("The commits in {:.200} stay behind in {name}: {cause}.", printable(&path)));
        result.left_behind.push(path);
    }
    if merge.includes_forebears() && !merge.entries.is_empty() {
        let parent = fork.parent().unwrap_or_default();
        result.notes.push(format!(
            "This includes what {name} took over from {parent}, which had not been merged here."
        ));
    }
    if fork.image.as_ref().is_some_and(|image| RootFiles::new(fork, image).has_own_change()) {
        result.notes.push(format!(
            "Only the workspace is merged. What {name} has changed of its image stays there, and `{} image commit NAME` saves it.", fork.command()
        ));
    }
    if list_jobs(fork, 0).is_ok_and(|listed| !listed.jobs.is_empty()) {
        result
            .notes
            .push(format!("A job still runs in {name}. What it writes from now on takes another merge."));
    }
    result
}

fn finish(
    files: &Files<'_>,
    mut result: MergeResult,
    merge: &Merge,
    name: &str,
    is_check: bool,
) -> MergeResult {
    let (target, count) = (files.session.name(), merge.conflicts.len());
    let is_nothing = result.changes.is_none() && result.branches.is_empty();
    let mut lines = vec![match (count, is_nothing, is_check) {
        (1.., ..) => format!(
            "{}{name} conflicts with {target} at {count} path{}.",
            if is_check { "" } else { "Nothing was merged: " },
            if count == 1 { "" } else { "s" }
        ),
        (_, true, _) => format!("{name} has nothing new for {target}."),
        (_, _, true) => format!("{name} can be merged into {target}. Nothing has changed yet."),
        (_, _, false) => format!("Merged {name} into {target}."),
    }];
    let conflicts = merge.conflicts.iter().take(SHOWN_CONFLICTS);
    lines.extend(conflicts.map(|(path, why)| format!("  {}: {why}", printable(&path.to_string_lossy()))));
    lines.extend(
        count
            .checked_sub(SHOWN_CONFLICTS + 1)
            .map(|more| format!("  and {} more, which --json lists", more + 1)),
    );
    lines.extend((count > 0).then(|| {
        format!(
            "`{} diff --all` shows what the fork did. Edit these files as you want them on one side, \
         and merge again with `--prefer fork` or `--prefer target` to take that side's.",
            command_for(&files.session.identity, name)
        )
    }));
    let id = result
        .change_id
        .map(|id| format!(" (`{} undo {id}` takes it back)", files.session.command()))
        .unwrap_or_default();
    let verb = if is_check { "To be changed" } else { "Changed" };
    lines.extend(result.changes.as_ref().map(|changes| format!("{verb}{id}: {}", in_words(changes))));
    lines.extend((!result.branches.is_empty()).then(|| {
        format!(
            "Its commits {} the branch {}.",
            if is_check { "would be on" } else { "are on" },
            name_some(&result.branches)
        )
    }));
    lines.extend(result.notes.iter().cloned());
    result.text = files.masker.mask_whole(&lines.join("\n"));
    result
}
