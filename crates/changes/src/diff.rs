//! Entries as a patch that `git apply` takes.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};
use stockade_blobs::Blobs;

use crate::{Entry, Kind, Node};

/// After this long a diff is still right, and no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct DiffOptions<'a> {
    /// Otherwise a binary file is only said to differ.
    pub shows_binary: bool,
    /// Applied to whole contents, since a secret can span lines.
    pub mask: &'a dyn Fn(&[u8]) -> Vec<u8>,
}

/// Git has no way to write a folder or a FIFO, so those are left out, as is a file that was not kept.
pub fn write_diff(
    out: &mut impl Write,
    entry: &Entry,
    blobs: &Blobs,
    options: DiffOptions<'_>,
) -> io::Result<()> {
    if entry.gap().is_some() {
        return Ok(());
    }
    let side = |node: &Option<Node>| -> io::Result<Option<Side>> {
        Ok(match node.as_ref().map(|node| (&node.kind, node.blob(), node.mode)) {
            Some((Kind::Link(target), ..)) => Some((0o120000, target.as_os_str().as_bytes().into())),
            Some((_, Some((hash, _)), mode)) => Some((
                if mode & 0o100 == 0 { 0o100644 } else { 0o100755 },
                (options.mask)(&blobs.read(hash)?),
            )),
            _ => None,
        })
    };
    match (side(&entry.before)?, side(&entry.after)?) {
        (old, new) if old == new => Ok(()),
        // Git writes a change of type as a removal and an addition.
        (Some(old), Some(new)) if old.0 >> 12 != new.0 >> 12 => {
            section(out, &entry.path, Some(&old), None, options)?;
            section(out, &entry.path, None, Some(&new), options)
        }
        (old, new) => section(out, &entry.path, old.as_ref(), new.as_ref(), options),
    }
}

/// A mode as git has it, and the content.
type Side = (u32, Vec<u8>);

fn section(
    out: &mut impl Write,
    path: &Path,
    old: Option<&Side>,
    new: Option<&Side>,
    options: DiffOptions<'_>,
) -> io::Result<()> {
    let [a, b] = ["a/", "b/"].map(|prefix| quote(prefix, path));
    writeln!(out, "diff --git {a} {b}")?;
    match (old, new) {
        (None, Some((mode, _))) => writeln!(out, "new file mode {mode:o}")?,
        (Some((mode, _)), None) => writeln!(out, "deleted file mode {mode:o}")?,
        (Some((old, _)), Some((new, _))) if old != new => {
            writeln!(out, "old mode {old:o}\nnew mode {new:o}")?
        }
        _ => {}
    }
    let [from, to] = [(old, a), (new, b)].map(|(side, name)| side.map_or("/dev/null".into(), |_| name));
    let [old, new] = [old, new].map(|side| side.map_or(&[][..], |(_, content)| content));
    if old == new {
        return Ok(());
    }
    if !options.shows_binary && (old.contains(&0) || new.contains(&0)) {
        return writeln!(out, "Binary files {from} and {to} differ");
    }
    let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
    writeln!(out, "--- {from}{}\n+++ {to}{}", end(&from), end(&to))?;
    out.write_all(&hunks(old, new, 3))
}

/// The hunks of a unified diff, with this many lines of context.
pub fn hunks(old: &[u8], new: &[u8], context: usize) -> Vec<u8> {
    let [old, new] = [old, new].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
    let (mut out, mut shift) = (Vec::new(), 0isize);
    for group in similar::group_diff_ops(operations, context) {
        let parts: Vec<_> = group.iter().map(similar::DiffOp::as_tag_tuple).collect();
        let (removed, added) = parts
            .iter()
            .fold((0, 0), |(removed, added), (_, old, new)| (removed + old.len(), added + new.len()));
        let start = parts.iter().find(|(_, old, _)| !old.is_empty()).map_or(0, |(_, old, _)| old.start);
        let range = |start: usize, length: usize| format!("{},{length}", start + usize::from(length > 0));
        out.extend(
            format!(
                "@@ -{} +{} @@\n",
                range(start, removed),
                range(start.saturating_add_signed(shift), added)
            )
            .bytes(),
        );
        shift += added as isize - removed as isize;
        for (tag, old_range, new_range) in parts {
            let kept = if tag == DiffTag::Equal { b' ' } else { b'-' };
            let added = new[new_range].iter().filter(|_| tag != DiffTag::Equal).map(|line| (b'+', line));
            for (sign, line) in old[old_range].iter().map(|line| (kept, line)).chain(added) {
                out.push(sign);
                out.extend(*line);
                out.extend(if line.ends_with(b"\n") {
                    &b""[..]
                } else {
                    b"\n\\ No newline at end of file\n"
                });
            }
        }
    }
    out
}

fn quote(prefix: &str, path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    };
    let name: String = path.as_os_str().as_bytes().iter().map(escape).collect();
    if name.contains('\\') { format!("\"{prefix}{name}\"") } else { format!("{prefix}{name}") }
}
