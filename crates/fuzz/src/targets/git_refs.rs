//! HEAD, a loose ref, `packed-refs` and the stash's log. No id is made up.

use std::fs;

use stockade_changes::Head;
use stockade_disk::Overlays;
use stockade_forks::parsers::read_refs;

use crate::input::{fields, seed, text};

pub fn check(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let workspace = folder.path().canonicalize().unwrap();
    let git = workspace.join(".git");
    ["objects", "refs/heads", "logs/refs"]
        .iter()
        .try_for_each(|name| fs::create_dir_all(git.join(name)))
        .unwrap();
    let names = ["HEAD", "refs/heads/main", "packed-refs", "logs/refs/stash"];
    for (name, content) in
        names.into_iter().zip(fields::<4>(input)).filter(|(_, content)| !content.is_empty())
    {
        fs::write(git.join(name), content).unwrap();
    }

    let head = Head::read(&Overlays::default(), &workspace, &mut None);
    // It goes into results, and into a command that a model is given to run.
    assert!(!head.as_ref().is_some_and(|head| head.to_string().contains(char::is_control)));
    let commit = serde_json::to_value(head).unwrap()["commit"].as_str().map(str::to_ascii_lowercase);
    for id in read_refs(&git).into_iter().flatten().chain(commit) {
        assert!(matches!(id.len(), 40 | 64) && text(input).to_ascii_lowercase().contains(&id), "{id}");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let [a, b] = ["a1", "B2"].map(|pair| pair.repeat(20));
    let packed = format!("# pack-refs with: peeled\n{a} refs/heads/other\n^{b}\n{b} refs/stash\n");
    let log = format!("{a} {b} A <a@b> 1 +0000\tWIP\n{b} {a} A <a@b> 2 +0000\tWIP\n");
    let all: [[&str; 4]; 3] = [
        ["ref: refs/heads/main\n", &a, &packed, &log],
        ["ref: refs/heads/other\n", "ref: refs/heads/main\n", &packed, ""],
        [&b, "", "", ""],
    ];
    all.map(|files| seed(&[], &files.map(str::as_bytes))).into()
}
