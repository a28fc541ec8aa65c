//! A tree that a merge carries over names nothing twice, and nothing that a checkout would find outside its folder.

use std::collections::HashSet;

use stockade_forks::parsers::tree_names;

pub fn check(input: &[u8]) {
    let names = tree_names(input).unwrap_or_default();
    assert_eq!(HashSet::<_>::from_iter(&names).len(), names.len());
    for name in names {
        assert!(
            !matches!(&name.to_ascii_lowercase()[..], b"" | b"." | b".." | b".git") && !name.contains(&b'/')
        );
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let tree = |entries: &[&str]| {
        entries.iter().flat_map(|entry| format!("{entry}\0{:20}", "").into_bytes()).collect()
    };
    vec![
        tree(&["100644 .gitignore", "120000 a", "100755 a.b", "40000 b"]),
        tree(&["160000 ..a", "40000 .git"]),
    ]
}
