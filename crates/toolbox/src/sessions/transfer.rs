//! A fork's files, for a flow that takes them to other machines and brings others back.

use std::io;
use std::path::PathBuf;

use stockade_api::{ErrorCode, Refusal, printable};
use stockade_blobs::Blobs;
use stockade_changes::{Entry, Node, Step};
use stockade_disk::{self as disk, Item, Stack};
use stockade_engine::Writer;
use stockade_policy::{Config, Permission};

use crate::files::{Intent, with_files};
use crate::host::Toolbox;

/// What a path, from the workspace, is to have.
pub struct Arrival {
    pub path: PathBuf,
    pub node: Option<Node>,
    /// It is in a repository or an ignored folder, which the history leaves out.
    pub is_unrecorded: bool,
}

/// What no command may read, from the workspace.
pub fn hidden_paths(toolbox: &Toolbox) -> Result<Vec<PathBuf>, Refusal> {
    toolbox.hidden(&toolbox.config()?, None)
}

/// Its `deny`, and all that it hides in the workspace, spelled so that they hold wherever the workspace lies.
pub fn portable_denials(toolbox: &Toolbox, config: &Config) -> Result<Vec<Permission>, Refusal> {
    let relative = |mut denied: Permission| {
        if let Permission::Read(path) | Permission::Write(path) = &mut denied
            && let Some(whole) = stockade_policy::expand(path, toolbox.workspace(), toolbox.home())
            && let Ok(within) = stockade_links::resolve(&whole).strip_prefix(toolbox.workspace())
        {
            *path = PathBuf::from(".").join(within);
        }
        denied
    };
    let hidden =
        hidden_paths(toolbox)?.into_iter().map(|path| Permission::Read(PathBuf::from(".").join(path)));
    Ok(config.deny.iter().cloned().map(relative).chain(hidden).collect())
}

/// Writes them as one change. The policy is not asked, since nothing leaves a fork but by a merge, which asks it.
/// A folder stays for any files in it that are not among the arrivals, unless a file is to take its place.
pub fn write_into_fork(
    fork: &Toolbox,
    cause: &str,
    arrivals: &[Arrival],
    contents: &Blobs,
) -> Result<(), Refusal> {
    with_files(fork, |files| {
        if files.session.fork.is_none() {
            return Err(Refusal::invalid(format!(
                "Nothing was written: {} is no fork.",
                files.session.name()
            )));
        }
        let step = |arrival: &Arrival, going: &[PathBuf], blobs: &Blobs| -> io::Result<Option<Step>> {
            let path = files.view.mounted.way_to(&files.view.workspace.join(&arrival.path));
            let item =
                disk::stat(&path)?.map(|stat| Item { path: path.clone(), stat, folder: Stack::default() });
            let before = item.map(|item| Node::of_item(&item, Some(blobs), u64::MAX)).transpose()?.flatten();
            let stays = |name: io::Result<std::fs::DirEntry>| {
                name.is_ok_and(|name| going.binary_search_by(|gone| name.path().cmp(gone)).is_err())
            };
            let is_needed = arrival.node.is_none()
                && before.as_ref().is_some_and(Node::is_folder)
                && path.read_dir()?.any(stays);
            if before == arrival.node || is_needed {
                return Ok(None);
            }
            if let Some((hash, _)) =
                arrival.node.as_ref().and_then(Node::blob).filter(|(hash, size)| !blobs.has(*hash, *size))
            {
                blobs.put(contents.open(hash)?)?;
            }
            let mut step = Step::new(Entry { path, before, after: arrival.node.clone() }, false);
            step.is_unrecorded = arrival.is_unrecorded;
            Ok(Some(step))
        };
        let plan = |writer: &Writer<'_>, _: &mut _| {
            // Backwards, so that it is known whether a folder will be empty.
            let (mut sorted, mut steps, mut going) = (Vec::from_iter(arrivals), Vec::new(), Vec::new());
            sorted.sort_by(|one, other| other.path.cmp(&one.path));
            for arrival in sorted {
                let failed = |error| {
                    let message = format!("{}: {error}.", printable(&arrival.path.to_string_lossy()));
                    Refusal::new(ErrorCode::FileSystem, message)
                };
                if let Some(step) = step(arrival, &going, &writer.blobs()).map_err(failed)? {
                    going.extend(step.entry.after.is_none().then(|| step.entry.path.clone()));
                    steps.push((files.view.workspace.join(&arrival.path), step));
                }
            }
            steps.reverse();
            Ok((String::new(), steps))
        };
        let (written, _writer) =
            files.write_locked(Intent { cause: cause.into(), details: &[], control: None }, false, plan)?;
        match written.has_failed {
            true => Err(Refusal::new(
                ErrorCode::Unconfirmed,
                format!("{} {}", written.headline, written.notes.join(" ")),
            )),
            false => Ok(()),
        }
    })
}
