//! Pairs files that have gone with new ones that hold the same, or most of it.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;

use stockade_blobs::{Blobs, Hash};

use super::hunks::lines;
use crate::entry::Entry;
use crate::node::Node;

/// Git's default.
const MIN_PERCENT: usize = 50;
/// With more on either side, or more bytes in all, only equal files are paired.
const MAX_COMPARED_FILES: usize = 200;
const MAX_COMPARED_BYTES: u64 = 8 << 20;

/// Entries go by their places in the list.
#[derive(Default)]
pub(super) struct Renames {
    /// For a new file, the one that it was, and how alike they are in percent.
    by_target: HashMap<usize, (usize, usize)>,
    sources: HashSet<usize>,
}

impl Renames {
    pub fn is_source(&self, index: usize) -> bool {
        self.sources.contains(&index)
    }

    pub fn source_of(&self, index: usize) -> Option<(usize, usize)> {
        self.by_target.get(&index).copied()
    }

    fn pair(&mut self, source: usize, target: usize, percent: usize) {
        if !self.by_target.contains_key(&target) && self.sources.insert(source) {
            self.by_target.insert(target, (source, percent));
        }
    }
}

type Candidate = (usize, (Hash, u64));

/// For each entry that makes a file which another removes: the places in the list of that other, and of itself.
pub fn find_renames(entries: &[&Entry], blobs: &Blobs) -> io::Result<Vec<[usize; 2]>> {
    Ok(find(entries, blobs)?.by_target.into_iter().map(|(target, (source, _))| [source, target]).collect())
}

pub(super) fn find(entries: &[&Entry], blobs: &Blobs) -> io::Result<Renames> {
    let candidates = |sides: fn(&Entry) -> [&Option<Node>; 2]| -> Vec<Candidate> {
        let candidate = |(index, entry): (usize, &&Entry)| match sides(entry) {
            [Some(node), None] => node.blob().filter(|(_, size)| *size > 0).map(|blob| (index, blob)),
            _ => None,
        };
        entries.iter().enumerate().filter_map(candidate).collect()
    };
    let (mut gone, mut new) = (
        candidates(|entry| [&entry.before, &entry.after]),
        candidates(|entry| [&entry.after, &entry.before]),
    );

    let (mut renames, name) = (Renames::default(), |index: usize| entries[index].path.file_name());
    // Among equal files, those that have kept their names go first, as when their folder is renamed.
    for by_name in [true, false] {
        let key = |&(index, (hash, _)): &Candidate| (hash, name(index).filter(|_| by_name));
        let mut sources = HashMap::<_, Vec<usize>>::new();
        gone.iter().rev().for_each(|source| sources.entry(key(source)).or_default().push(source.0));
        for target in &new {
            if let Some(source) = sources.get_mut(&key(target)).and_then(Vec::pop) {
                renames.pair(source, target.0, 100);
            }
        }
        gone.retain(|(index, _)| !renames.is_source(*index));
        new.retain(|(index, _)| renames.source_of(*index).is_none());
    }

    // One large file must not keep the others from being compared.
    for side in [&mut gone, &mut new] {
        side.retain(|(_, (_, size))| *size <= MAX_COMPARED_BYTES / 2);
    }
    let bytes: u64 = gone.iter().chain(&new).map(|(_, (_, size))| size).sum();
    let is_few = |side: &[Candidate]| (1..=MAX_COMPARED_FILES).contains(&side.len());
    if is_few(&gone) && is_few(&new) && bytes <= MAX_COMPARED_BYTES {
        let mut alike = compare(&gone, &new, blobs)?;
        alike.sort_by_key(|&(source, target, percent)| {
            (std::cmp::Reverse(percent), name(source) != name(target))
        });
        alike.into_iter().for_each(|(source, target, percent)| renames.pair(source, target, percent));
    }
    Ok(renames)
}

/// Each pair that shares enough, by the bytes in the lines that both have.
fn compare(gone: &[Candidate], new: &[Candidate], blobs: &Blobs) -> io::Result<Vec<(usize, usize, usize)>> {
    let weigh = |&(_, (hash, _)): &Candidate| {
        let mut weights = HashMap::<u64, usize>::new();
        for line in lines(&blobs.read(hash)?) {
            *weights.entry(BuildHasherDefault::<DefaultHasher>::default().hash_one(line)).or_default() +=
                line.len();
        }
        Ok::<_, io::Error>(weights)
    };
    let mut holders = HashMap::<u64, Vec<(usize, usize)>>::new();
    for (place, source) in gone.iter().enumerate() {
        weigh(source)?
            .into_iter()
            .for_each(|(line, bytes)| holders.entry(line).or_default().push((place, bytes)));
    }
    let mut alike = Vec::new();
    for target in new {
        let mut shared = vec![0; gone.len()];
        for (line, bytes) in weigh(target)? {
            holders
                .get(&line)
                .into_iter()
                .flatten()
                .for_each(|&(place, held)| shared[place] += bytes.min(held));
        }
        let percent = |(source, shared): (&Candidate, usize)| {
            (source.0, target.0, (shared * 100 / source.1.1.max(target.1.1) as usize).min(99))
        };
        alike.extend(gone.iter().zip(shared).map(percent).filter(|&(.., percent)| percent >= MIN_PERCENT));
    }
    Ok(alike)
}
