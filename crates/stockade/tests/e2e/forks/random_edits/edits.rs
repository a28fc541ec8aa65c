//! Makes up edits. There are few names, so that two sides often meet.

use fastrand::Rng;

use super::tree::{Item, Tree, is_folder, is_within, put, remove, rename};

const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];
const MAX_LINES: usize = 30;

/// A line that starts with its author's name is written only once.
fn line(random: &mut Rng, author: &str) -> String {
    match random.u8(..6) {
        0 => "\n".into(),
        1 => "}\n".into(),
        _ => format!("{author} {:x}\n", random.u32(..)),
    }
}

fn free_path(random: &mut Rng, tree: &Tree) -> Option<String> {
    let folders = tree.keys().filter(|path| is_folder(tree.get(*path)) && path.len() < 5);
    let places: Vec<String> = folders.map(|folder| format!("{folder}/")).chain([String::new()]).collect();
    Some(random.choice(places)? + random.choice(NAMES)?).filter(|path| !tree.contains_key(path))
}

fn new_item(random: &mut Rng, author: &str) -> Item {
    match random.u8(..8) {
        0 => Item::Link(format!("nowhere{}", random.u8(..3))),
        1..=3 => Item::Folder { mode: 0o755 },
        _ => {
            let first = format!("{author} {:x}{}\n", random.u32(..), ".".repeat(40 * MAX_LINES));
            Item::File {
                mode: 0o644,
                text: first + &(0..10).map(|_| line(random, author)).collect::<String>(),
            }
        }
    }
}

pub fn add(random: &mut Rng, tree: &mut Tree, author: &str) -> Option<String> {
    let path = free_path(random, tree)?;
    Some(put(tree, &path, new_item(random, author)))
}

/// Changes the tree, and returns the script that does the same.
pub fn edit(random: &mut Rng, tree: &mut Tree, author: &str) -> Option<String> {
    let Some((path, mut item)) = random.choice(tree.clone()) else { return add(random, tree, author) };
    match (random.u8(..20), &mut item) {
        (0..=3, _) => return add(random, tree, author),
        (4, _) => return Some(remove(tree, &path)),
        (5, _) => return Some(remove(tree, &path) + &put(tree, &path, new_item(random, author))),
        (6..=8, _) => {
            let to = free_path(random, tree).filter(|to| !is_within(to, &path))?;
            return Some(rename(tree, &path, &to));
        }
        (9 | 10, Item::File { mode, .. }) => *mode = random.choice([0o600, 0o644, 0o755])?,
        (9 | 10, Item::Folder { mode }) => *mode = random.choice([0o700, 0o750, 0o755])?,
        (_, Item::Folder { .. }) => return add(random, tree, author),
        (_, Item::Link(target)) => *target = format!("nowhere{}", random.u8(..3)),
        (_, Item::File { text, .. }) => {
            let mut lines: Vec<String> = text.split_inclusive('\n').map(String::from).collect();
            let (at, added) =
                (random.usize(1..=lines.len()), random.usize(..3) * usize::from(lines.len() < MAX_LINES));
            lines.splice(
                at..lines.len().min(at + random.usize(..3)),
                (0..added).map(|_| line(random, author)),
            );
            *text = lines.concat();
        }
    }
    Some(put(tree, &path, item))
}
