//! Entries as a patch that `git apply` takes.

mod hunks;
mod renames;

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use stockade_blobs::Blobs;

use crate::entry::Entry;
use crate::node::{Kind, Node};
pub use hunks::hunks;
pub use renames::find_renames;

const LINK: u32 = 0o120000;
const FILE: u32 = 0o100000;

#[derive(Clone, Copy)]
pub struct DiffOptions<'a> {
    /// Otherwise a binary file is only said to differ.
    pub shows_binary: bool,
    /// Applied to whole contents, since a secret can span lines.
    pub mask: &'a dyn Fn(&[u8]) -> Vec<u8>,
}

/// A file or a link, before or after.
struct Side<'a> {
    path: &'a Path,
    kind: u32,
    mode: u32,
    content: Vec<u8>,
}

/// Gives `write` each file's part. Git has no way to write a folder or a FIFO, so those are left out, as is a file
/// that was not kept.
pub fn write_diff(
    entries: &[Entry],
    blobs: &Blobs,
    options: DiffOptions<'_>,
    write: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let entries: Vec<&Entry> = entries.iter().filter(|entry| entry.gap().is_none()).collect();
    let renames = renames::find(&entries, blobs)?;
    for (index, entry) in entries.iter().enumerate().filter(|(index, _)| !renames.is_source(*index)) {
        let (source, mut part) = (renames.source_of(index), Vec::new());
        let from = source.map_or(entry, |(source, _)| &entries[source]);
        let old = Side::read(&from.path, from.before.as_ref(), blobs, options)?;
        match (old, Side::read(&entry.path, entry.after.as_ref(), blobs, options)?) {
            (None, None) => {}
            // Git writes a change of type as a removal and an addition.
            (Some(old), Some(new)) if old.kind != new.kind => {
                section(&mut part, Some(&old), None, None, options)?;
                section(&mut part, None, Some(&new), None, options)?;
            }
            (old, new) => {
                section(&mut part, old.as_ref(), new.as_ref(), source.map(|(_, percent)| percent), options)?
            }
        }
        write(&part)?;
    }
    Ok(())
}

impl<'a> Side<'a> {
    fn read(
        path: &'a Path,
        node: Option<&Node>,
        blobs: &Blobs,
        options: DiffOptions<'_>,
    ) -> io::Result<Option<Self>> {
        Ok(match node.map(|node| (&node.kind, node.blob(), node.mode)) {
            Some((Kind::Link(target), ..)) => {
                Some(Self { path, kind: LINK, mode: 0, content: target.as_os_str().as_bytes().into() })
            }
            Some((_, Some((hash, _)), mode)) => {
                Some(Self { path, kind: FILE, mode, content: (options.mask)(&blobs.read(hash)?) })
            }
            _ => None,
        })
    }

    /// Git keeps only whether the owner may run it.
    fn mode_in_git(&self) -> u32 {
        match self.kind {
            FILE if self.mode & 0o100 == 0 => FILE | 0o644,
            FILE => FILE | 0o755,
            other => other,
        }
    }
}

/// `similarity` is a rename's, in percent.
fn section(
    out: &mut Vec<u8>,
    old: Option<&Side<'_>>,
    new: Option<&Side<'_>>,
    similarity: Option<usize>,
    options: DiffOptions<'_>,
) -> io::Result<()> {
    let Some((from, to)) = old.or(new).zip(new.or(old)) else { return Ok(()) };
    let is_alike = old.is_some() && new.is_some() && from.content == to.content;
    if is_alike && from.mode == to.mode && similarity.is_none() {
        return Ok(());
    }
    let (a, b) = (quote("a/", from.path), quote("b/", to.path));
    writeln!(out, "diff --git {a} {b}")?;
    match (old, new) {
        (None, _) => writeln!(out, "new file mode {:o}", to.mode_in_git())?,
        (_, None) => writeln!(out, "deleted file mode {:o}", from.mode_in_git())?,
        _ if from.mode != to.mode => {
            writeln!(out, "old mode {:o}\nnew mode {:o}", FILE | from.mode, FILE | to.mode)?
        }
        _ => {}
    }
    // Git refuses a section in which it sees no change, and takes a rename to the same name as one.
    let is_nothing_to_git = is_alike && from.mode_in_git() == to.mode_in_git();
    if let Some(percent) = similarity.or(is_nothing_to_git.then_some(100)) {
        let [from, to] = [from, to].map(|side| quote("", side.path));
        writeln!(out, "similarity index {percent}%\nrename from {from}\nrename to {to}")?;
    }
    let [from, to] = [(old, a), (new, b)].map(|(side, name)| side.map_or("/dev/null".into(), |_| name));
    let [old, new] = [old, new].map(|side| side.map_or(&[][..], |side| &side.content));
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

/// Text in any script stays as it is. Git reads that, though it would not write it so.
fn quote(prefix: &str, path: &Path) -> String {
    let octal = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\{byte:03o}")).collect::<String>();
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_control() => octal(character.to_string().as_bytes()),
        _ => character.into(),
    };
    let chunks = path.as_os_str().as_bytes().utf8_chunks();
    let name: String =
        chunks.flat_map(|chunk| chunk.valid().chars().map(escape).chain([octal(chunk.invalid())])).collect();
    let is_plain = !name.contains('\\') && name.trim() == name;
    if is_plain { format!("{prefix}{name}") } else { format!("\"{prefix}{name}\"") }
}
