//! Unpacking a layer changes nothing beside its own folder, the layer below included.
//!
//! A mutated tar would seldom have its checksums right. So each line of the input is one entry: a type's letter, a
//! path, and after a space a link's target or the content. Absolute paths start in a folder beside the layers.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stockade_disk::Stack;
use stockade_image::parsers::unpack;

use crate::input::{fields, seed, text};

/// The layers lie so deep in the scratch folder, and an input may climb no further. So even a fault harms nothing else.
const MAX_CLIMBS: usize = 6;

pub fn check(input: &[u8]) {
    let input = text(input);
    if input.matches("..").count() > MAX_CLIMBS {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    let beside = top.join("d/".repeat(MAX_CLIMBS));
    let outside = beside.join("outside");
    fs::create_dir_all(&outside).unwrap();
    fs::write(outside.join("file"), "kept").unwrap();

    let mut below = Stack::default();
    for (name, lines) in ["lower", "upper"].into_iter().zip(fields::<2>(input.as_bytes())) {
        let (into, before) = (beside.join(name), survey(&top, None));
        let unpacked = unpack(&tar(&text(lines), &outside), &into, below.clone());
        assert_eq!(survey(&top, Some(&into)), before);
        if unpacked.is_ok() {
            below.0.insert(0, into);
        }
    }
}

fn tar(lines: &str, outside: &Path) -> Vec<u8> {
    let (mut tar, outside) = (tar::Builder::new(Vec::new()), format!("{}/", outside.display()));
    for (kind, line) in lines.split('\n').filter_map(|line| line.split_at_checked(1)) {
        let line =
            format!(" {line}").replace(" /", &format!(" {outside}")).replace("=/", &format!("={outside}"));
        let (path, rest) = line[1..].split_once(' ').unwrap_or((&line[1..], ""));
        let (kind, path, mut rest) = (kind.as_bytes()[0], Vec::from(path), Vec::from(rest));
        let mut append = |kind, content: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::new(kind));
            header.set_mode(0o750);
            header.set_size(content.len() as u64);
            header.set_cksum();
            tar.append(&header, content).unwrap();
        };
        append(b'L', &path);
        match kind {
            b'1' | b'2' => append(b'K', &std::mem::take(&mut rest)),
            b'x' => rest.push(b'\n'),
            _ => {}
        }
        append(kind, &rest);
    }
    tar.into_inner().unwrap()
}

/// What any write, link or change of attributes would alter.
fn survey(folder: &Path, except: Option<&Path>) -> Vec<(PathBuf, [i64; 5])> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    let describe = |path: PathBuf| {
        let found = path.symlink_metadata().unwrap();
        let mut facts = [
            found.mode().into(),
            found.nlink() as i64,
            found.size() as i64,
            found.mtime(),
            found.ctime_nsec(),
        ];
        // The folder that a layer is made in changes by that alone.
        if path.join("outside").exists() && path.ends_with("d") {
            facts[1..].fill(0);
        }
        let inner = if found.is_dir() { survey(&path, except) } else { Vec::new() };
        inner.into_iter().chain([(path, facts)])
    };
    paths.into_iter().filter(|path| Some(&**path) != except).flat_map(describe).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let pairs = [
        ["2a /\n2b ../outside\n2f /file", "0a/file x\n5b/\n0b/.wh.file\n0f x\n1h a/file"],
        ["0../outside/file x\n0/new x\n5d/\n0d/f x", "1l d/f\n0d/.wh..wh..opq\n1m ../outside/file"],
        [
            "x_ 12 path=a/b\n6p\n3null\n1n null\n2o o",
            "0.wh..wh..opq\n5a\n0a/.wh.b\n2a ..\n0a/outside/file\n0o/x",
        ],
    ];
    pairs.map(|pair| seed(&[], &pair.map(str::as_bytes))).into()
}
