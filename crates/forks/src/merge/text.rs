//! Merges the lines of a text file.

/// `None` at a conflict.
pub(super) fn merge_lines([base, ours, theirs]: [&[u8]; 3]) -> Option<Vec<u8>> {
    let merge = similar::TextMerge::from_lines(base, ours, theirs);
    let mut merged = Vec::new();
    (!merge.is_conflicted() && merge.to_writer(&mut merged).is_ok()).then_some(merged)
}
