//! What a three-way merge should make of three trees. Git merges the lines.

use std::collections::{BTreeMap, BTreeSet};

use super::tree::{Item, Tree, folders_above, is_folder};
use crate::support::{Scratch, Text};

/// `Err` is a conflict.
type Merged = Result<Option<Item>, ()>;

fn changed_side<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Result<T, ()> {
    match (ours == base, theirs == base || theirs == ours) {
        (_, true) => Ok(ours),
        (true, _) => Ok(theirs),
        _ => Err(()),
    }
}

fn file<'a>(tree: &'a Tree, path: &str) -> Option<&'a Item> {
    tree.get(path).filter(|item| !is_folder(Some(item)))
}

fn merge_lines(scratch: &Scratch, texts: [&String; 3]) -> Result<String, ()> {
    for (name, text) in ["base", "ours", "theirs"].into_iter().zip(texts) {
        scratch.write(&format!("outside/{name}"), text);
    }
    let mut git = scratch.command("git");
    git.args(["merge-file", "-p", "ours", "base", "theirs"]).current_dir(scratch.path("outside"));
    let output = git.output().unwrap();
    assert!(output.stderr.is_empty(), "{output:?}");
    output.status.success().then(|| (&output.stdout).text()).ok_or(())
}

fn merge_file(scratch: &Scratch, items: [Option<&Item>; 3]) -> Merged {
    use Item::File;
    match items {
        [
            Some(File { mode: m0, text: t0 }),
            Some(File { mode: m1, text: t1 }),
            Some(File { mode: m2, text: t2 }),
        ] if changed_side(items).is_err() => {
            Ok(Some(File { mode: *changed_side([m0, m1, m2])?, text: merge_lines(scratch, [t0, t1, t2])? }))
        }
        _ => changed_side(items).map(Option::<&Item>::cloned),
    }
}

/// Where `side` has the base's file instead, if it has gone from `path`. `Err` if copies leave that open.
fn new_name<'a>(base: &Tree, side: &'a Tree, path: &str) -> Result<Option<&'a str>, ()> {
    let first_line = |item: &Item| match item {
        Item::File { text, .. } => text.lines().next().map(String::from),
        _ => None,
    };
    let Some(known) = base.get(path).and_then(first_line).filter(|_| file(side, path).is_none()) else {
        return Ok(None);
    };
    let holds = |other: &Tree, (path, item): &(&String, &Item)| {
        file(other, path).is_none() && first_line(item).as_ref() == Some(&known)
    };
    let new: Vec<_> = side.iter().filter(|each| holds(base, each)).collect();
    match (&new[..], base.iter().filter(|each| holds(side, each)).count()) {
        ([], _) => Ok(None),
        ([(new, _)], 1) => Ok(Some(new)),
        _ => Err(()),
    }
}

/// The merged tree, or the paths that conflict. `None` if there is more than one right answer.
pub fn merge(
    scratch: &Scratch,
    trees @ [base, ours, theirs]: [&Tree; 3],
) -> Option<Result<Tree, BTreeSet<String>>> {
    let paths: BTreeSet<&str> = trees.iter().flat_map(|tree| tree.keys()).map(String::as_str).collect();
    let mut files: BTreeMap<&str, Merged> =
        paths.iter().map(|&path| (path, merge_file(scratch, trees.map(|tree| file(tree, path))))).collect();
    for old in
        base.keys().filter(|path| [ours, theirs].iter().all(|side| file(side, path) != file(base, path)))
    {
        let (new, merged) = match [new_name(base, ours, old).ok()?, new_name(base, theirs, old).ok()?] {
            [_, Some(new)] => match [file(ours, old), file(ours, new)] {
                [None, None] => (new, Err(())),
                [Some(_), Some(_)] => continue,
                [one, other] => (new, merge_file(scratch, [base.get(old), one.or(other), theirs.get(new)])),
            },
            [Some(new), None] if file(theirs, new).is_some() => continue,
            [Some(new), None] if file(theirs, old).is_none() => (new, Err(())),
            [Some(new), None] => (new, merge_file(scratch, [base.get(old), ours.get(new), theirs.get(old)])),
            [None, None] => continue,
        };
        files.extend([(&**old, merged.clone().map(|_| None)), (new, merged)]);
    }

    let (mut tree, mut conflicts) = (Tree::new(), BTreeSet::new());
    for (path, merged) in files.into_iter().rev() {
        let folders = trees.map(|tree| tree.get(path).filter(|item| is_folder(Some(item))));
        let is_needed = tree.keys().any(|inner| folders_above(inner).any(|folder| folder == path));
        let folder = match folders {
            [Some(_), Some(_), Some(_)] => changed_side(folders),
            [Some(_), ..] if !is_needed => Ok(None),
            [_, ours, theirs] => Ok(ours.or(theirs)),
        };
        match (merged, folder) {
            (Ok(None), Ok(folder)) => tree.extend(folder.map(|folder| (path.into(), folder.clone()))),
            (Ok(Some(file)), Ok(None)) => drop(tree.insert(path.into(), file)),
            _ => drop(conflicts.insert(path.to_owned())),
        }
    }
    Some(if conflicts.is_empty() { Ok(tree) } else { Err(conflicts) })
}
