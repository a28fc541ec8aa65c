//! Which commits lead to which. Replace refs and grafts are not obeyed: the target would not have them.

use std::collections::{BinaryHeap, HashMap, HashSet};
use std::rc::Rc;

use gix_hash::ObjectId;
use gix_object::{CommitRef, Kind};

use super::fault::Fault;
use super::objects::Objects;
use super::refs::parse_id;

/// A commit may seem this much older than its parent, since clocks differ.
const CLOCK_SKEW_SECONDS: i64 = 24 * 60 * 60;
const MAX_STEPS: usize = 50_000;
const MAX_TOTAL_STEPS: usize = 2_000_000;
const MAX_PARENTS: usize = 1000;

pub(super) struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    seconds: i64,
}

impl Commit {
    pub fn read(objects: &Objects, id: ObjectId) -> Result<Self, Fault> {
        let bytes = objects.read(id, Kind::Commit)?;
        let parsed = CommitRef::from_bytes(&bytes, id.kind()).map_err(|_| Fault::Corrupt(id))?;
        if parsed.parents.len() > MAX_PARENTS {
            return Err(Fault::Limit("1,000 parents for a commit"));
        }
        let parents: Option<Vec<_>> = parsed.parents.iter().map(|parent| parse_id(parent)).collect();
        let (tree, parents) = parse_id(parsed.tree).zip(parents).ok_or(Fault::Corrupt(id))?;
        Ok(Self { tree, parents, seconds: parsed.committer().map_or(0, |committer| committer.seconds()) })
    }
}

pub(super) struct History<'a> {
    stores: Vec<&'a Objects>,
    read: HashMap<ObjectId, Option<Rc<Commit>>>,
    steps: usize,
}

impl<'a> History<'a> {
    /// A commit is taken from the first store that has it.
    pub fn new(stores: Vec<&'a Objects>) -> Self {
        Self { stores, read: HashMap::new(), steps: 0 }
    }

    /// Whether `wanted` is one of `tips` or their ancestors. `None` if that takes too long to tell.
    ///
    /// `older` are objects that lack `wanted`, so that none of its commits can lead there.
    pub fn leads_to(
        &mut self,
        tips: &[ObjectId],
        wanted: ObjectId,
        older: Option<&Objects>,
    ) -> Result<Option<bool>, Fault> {
        if tips.is_empty() || tips.contains(&wanted) {
            return Ok(Some(!tips.is_empty()));
        }
        let Some(oldest) =
            self.commit(wanted)?.map(|commit| commit.seconds.saturating_sub(CLOCK_SKEW_SECONDS))
        else {
            return Ok(Some(false));
        };
        let (mut next, mut seen, mut newest) = (tips.to_vec(), HashSet::new(), BinaryHeap::new());
        loop {
            for id in next {
                self.steps += 1;
                if id == wanted {
                    return Ok(Some(true));
                } else if seen.len() > MAX_STEPS || self.steps > MAX_TOTAL_STEPS {
                    return Ok(None);
                } else if seen.insert(id)
                    && !older.map_or(Ok(false), |older| older.has(id))?
                    && let Some(commit) = self.commit(id)?.filter(|commit| commit.seconds >= oldest)
                {
                    newest.push((commit.seconds, commit.parents.clone()));
                }
            }
            let Some((_, parents)) = newest.pop() else { return Ok(Some(false)) };
            next = parents;
        }
    }

    /// `None` if it is missing or damaged. A tag counts as a commit whose parent is what it names.
    fn commit(&mut self, id: ObjectId) -> Result<Option<Rc<Commit>>, Fault> {
        if let Some(known) = self.read.get(&id) {
            return Ok(known.clone());
        }
        let mut found = None;
        for objects in &self.stores {
            found = Fault::skip(Commit::read(objects, id).or_else(|fault| match fault {
                Fault::Corrupt(_) => read_tag(objects, id),
                fault => Err(fault),
            }))?;
            if found.is_some() {
                break;
            }
        }
        Ok(self.read.entry(id).or_insert(found.map(Rc::new)).clone())
    }
}

fn read_tag(objects: &Objects, id: ObjectId) -> Result<Commit, Fault> {
    let bytes = objects.read(id, Kind::Tag)?;
    let named = bytes.strip_prefix(b"object ").and_then(|rest| parse_id(rest.get(..id.kind().len_in_hex())?));
    let parents = vec![named.ok_or(Fault::Corrupt(id))?];
    Ok(Commit { tree: ObjectId::null(id.kind()), parents, seconds: i64::MAX })
}
