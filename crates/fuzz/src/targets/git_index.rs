//! Git's index, which any command can write. A submodule that it lists is tracked.

use std::fs;
use std::path::Component;

use stockade_changes::{gitlinks, is_tracked};
use stockade_disk::Overlays;

pub fn check(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let workspace = folder.path().canonicalize().unwrap();
    let index = workspace.join(".git/index");
    fs::create_dir(workspace.join(".git")).and_then(|()| fs::write(&index, input)).unwrap();
    assert!(!is_tracked(&workspace, &workspace.join("a".repeat(input.len() + 1))));
    for link in gitlinks(&Overlays::default(), &index).into_iter().take(3) {
        let is_one_name =
            matches!(link.components().next(), Some(Component::Normal(name)) if name == link.as_os_str());
        assert!(!is_one_name || is_tracked(&workspace, &workspace.join(&link)), "{link:?}");
    }
}

fn index(version: u32, entries: &[(u32, &str)], extensions: &[u8]) -> Vec<u8> {
    let mut bytes = [*b"DIRC", version.to_be_bytes(), (entries.len() as u32).to_be_bytes()].concat();
    for (mode, path) in entries {
        let mut entry =
            [&[0; 24][..], &mode.to_be_bytes(), &[7; 32], &(path.len() as u16).to_be_bytes()].concat();
        // Version 4 says how much of the path before to take away, and has no padding.
        entry.extend((version == 4).then_some(0).into_iter().chain(path.bytes()).chain([0]));
        entry.resize(entry.len().next_multiple_of(if version == 4 { 1 } else { 8 }), 0);
        bytes.extend(entry);
    }
    [&bytes, extensions, &[9; 20]].concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let entries = [(0o100644, "a/b"), (0o160000, "sub")];
    let extension = |name: &[u8], data: &[u8]| [name, &(data.len() as u32).to_be_bytes(), data].concat();
    vec![
        index(2, &entries, &extension(b"TREE", &[&b"\0-1 1\na\x001 0\n"[..], &[5; 20]].concat())),
        index(3, &entries, &extension(b"link", &[3; 20])),
        index(
            4,
            &entries,
            &[extension(b"REUC", b""), extension(b"UNTR", &[0; 40]), extension(b"FSMN", &[0; 9])].concat(),
        ),
    ]
}
