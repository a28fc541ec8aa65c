//! A workspace's files in memory, and the scripts that read and write the real ones.

use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    /// Its first line is long and its own, so it is known under any name.
    File {
        mode: u32,
        text: String,
    },
    Link(String),
    Folder {
        mode: u32,
    },
}

pub type Tree = BTreeMap<String, Item>;

/// Prints what [`parse`] reads.
pub const LIST: &str = r"find . -mindepth 1 -printf '%P %y %m %l\n'; echo; grep -r '' || test $? = 1";

pub fn parse(listing: &str) -> Tree {
    let (mut lines, mut tree) = (listing.lines(), Tree::new());
    for line in lines.by_ref().take_while(|line| !line.is_empty()) {
        let fields: Vec<&str> = line.split(' ').collect();
        let mode = u32::from_str_radix(fields[2], 8).unwrap();
        let item = match fields[1] {
            "f" => Item::File { mode, text: String::new() },
            "l" => Item::Link(fields[3].into()),
            "d" => Item::Folder { mode },
            _ => panic!("nobody made {line}"),
        };
        tree.insert(fields[0].into(), item);
    }
    for (path, line) in lines.map(|line| line.split_once(':').unwrap()) {
        let Some(Item::File { text, .. }) = tree.get_mut(path) else { panic!("{path} is no file") };
        *text += &format!("{line}\n");
    }
    tree
}

pub fn is_within(path: &str, top: &str) -> bool {
    path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

pub fn is_folder(item: Option<&Item>) -> bool {
    matches!(item, Some(Item::Folder { .. }))
}

/// Each of these changes the tree, and returns the script that does the same.
pub fn remove(tree: &mut Tree, top: &str) -> String {
    tree.retain(|path, _| !is_within(path, top));
    format!("rm -rf {top}\n")
}

/// What is there must be of the same kind.
pub fn put(tree: &mut Tree, path: &str, item: Item) -> String {
    let script = match &item {
        Item::File { mode, text } => format!("printf '{text}' >{path}; chmod {mode:o} {path}\n"),
        Item::Link(target) => format!("ln -sfn {target} {path}\n"),
        Item::Folder { mode } => format!("mkdir -p {path}; chmod {mode:o} {path}\n"),
    };
    tree.insert(path.into(), item);
    script
}

pub fn rename(tree: &mut Tree, from: &str, to: &str) -> String {
    let moved = |(path, item): (String, Item)| {
        (if is_within(&path, from) { path.replacen(from, to, 1) } else { path }, item)
    };
    *tree = std::mem::take(tree).into_iter().map(moved).collect();
    format!("mv {from} {to}\n")
}

/// Makes `top` and all in it as `other` has them.
pub fn copy(tree: &mut Tree, other: &Tree, top: &str) -> String {
    let mut script = String::new();
    for folder in folders_above(top) {
        if !is_folder(tree.get(folder)) {
            script += &(remove(tree, folder) + &put(tree, folder, Item::Folder { mode: 0o755 }));
        }
    }
    script += &remove(tree, top);
    script.extend(
        other
            .iter()
            .filter(|(path, _)| is_within(path, top))
            .map(|(path, item)| put(tree, path, item.clone())),
    );
    script
}
