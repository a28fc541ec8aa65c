//! Merges three versions of one file, link or FIFO.

use std::io;
use std::mem::discriminant;

use stockade_blobs::Blobs;
use stockade_changes::{Content, Kind, MAX_FILE_BYTES, Node};

use super::conflict::MergeConflict;
use super::text::merge_lines;

/// As git tells text from other files.
const SNIFFED_BYTES: usize = 8000;

/// What a path is to have.
pub(super) type Merged = Result<Option<Node>, MergeConflict>;

/// A folder is not a version of the file at its path, so it counts as none.
pub(super) fn file_in(node: &Option<Node>) -> Option<&Node> {
    node.as_ref().filter(|node| !node.is_folder())
}

/// The side that has changed, unless both have and they differ.
pub(super) fn pick<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if ours == theirs || base == theirs { Some(ours) } else { (base == ours).then_some(theirs) }
}

/// Contents that have to be compared are in `blobs`, and a merged one goes there.
pub fn merge_file(nodes: [&Option<Node>; 3], blobs: &Blobs) -> io::Result<Merged> {
    let nodes = nodes.map(file_in);
    if let Some(only) = pick(nodes) {
        return Ok(Ok(only.cloned()));
    }
    let (base, ours, theirs) = match nodes {
        [_, None, _] => return Ok(Err(MergeConflict::DeletedHere)),
        [_, _, None] => return Ok(Err(MergeConflict::DeletedInFork)),
        [base, Some(ours), Some(theirs)] => (base, ours, theirs),
    };
    let is_like_ours = |node: &&Node| discriminant(&node.kind) == discriminant(&ours.kind);
    let base = base.filter(is_like_ours);
    let kind = match base {
        _ if !is_like_ours(&theirs) => Err(MergeConflict::Kinds),
        None if ours.kind == theirs.kind => Ok(ours.kind.clone()),
        None => Err(MergeConflict::BothAdded),
        Some(base) => match pick([&base.kind, &ours.kind, &theirs.kind]) {
            Some(kind) => Ok(kind.clone()),
            None if matches!(base.kind, Kind::Link(_)) => Err(MergeConflict::Links),
            None => merge_contents([base, ours, theirs], blobs)?,
        },
    };
    let mode = pick([base.map(|base| base.mode), Some(ours.mode), Some(theirs.mode)]).flatten();
    Ok(kind
        .and_then(|kind| Ok(Some(Node { kind, mode: mode.ok_or(MergeConflict::Modes)?, ..theirs.clone() }))))
}

fn merge_contents(nodes: [&Node; 3], blobs: &Blobs) -> io::Result<Result<Kind, MergeConflict>> {
    let mut texts = [Vec::new(), Vec::new(), Vec::new()];
    for (text, node) in texts.iter_mut().zip(nodes) {
        let Some((hash, _)) = node.blob().filter(|&(_, size)| size <= MAX_FILE_BYTES) else {
            return Ok(Err(MergeConflict::NotText));
        };
        *text = blobs.read(hash)?;
        if text[..text.len().min(SNIFFED_BYTES)].contains(&0) {
            return Ok(Err(MergeConflict::NotText));
        }
    }
    let Some(merged) = merge_lines(texts.each_ref().map(Vec::as_slice)) else {
        return Ok(Err(MergeConflict::Lines));
    };
    Ok(Ok(Kind::File { size: merged.len() as u64, content: Content::Kept(blobs.put_bytes(&merged)?) }))
}
