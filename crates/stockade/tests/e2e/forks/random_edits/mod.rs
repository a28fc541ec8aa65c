//! Random edits on the host and in a family of forks, with merges between them, beside a model.
//!
//! `STOCKADE_TEST_CASES` asks for more runs, and `STOCKADE_TEST_SEED` for another first one.

mod edits;
mod model;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;
use tree::{Item, Tree};

const STEPS: usize = 45;
const NAMES: [&str; 6] = ["default", "one", "two", "three", "four", "five"];
const HOST: usize = 0;

/// A session's files at one time.
#[derive(Clone)]
struct Snapshot {
    of: usize,
    time: usize,
    tree: Tree,
}

#[derive(Default)]
struct Member {
    tree: Tree,
    /// Where it started, where its parent did, and so on.
    starts: Vec<Snapshot>,
    /// All that merges have brought it, at first or second hand.
    received: Vec<Snapshot>,
    /// Each fork as it last was when merged into this one.
    last_merged: BTreeMap<usize, Snapshot>,
}

struct Run {
    scratch: Scratch,
    random: Rng,
    members: Vec<Member>,
    time: usize,
    /// The lines that anyone has ever deleted. No other may go missing.
    deleted: BTreeSet<String>,
    /// How many merges have changed files, and how many have conflicted.
    counts: [usize; 2],
}

fn written_lines(tree: &Tree) -> BTreeSet<String> {
    let texts =
        tree.values().filter_map(|item| if let Item::File { text, .. } = item { Some(text) } else { None });
    texts.flat_map(|text| text.lines()).filter(|line| line.contains(' ')).map(String::from).collect()
}

impl Run {
    /// Runs the script, and then reads the files as a command sees them.
    fn read_after(&self, at: usize, script: &str) -> Tree {
        let script = format!("set -e\n{script}{}", tree::LIST);
        if at == HOST {
            return tree::parse(&self.scratch.shell(&script));
        }
        let output = self.scratch.run(&["--session", NAMES[at], "run", "-c", &script]);
        assert!(output.status.success(), "{output:?}");
        tree::parse(&(&output.stdout).text())
    }

    #[track_caller]
    fn check_after(&self, at: usize, script: &str) {
        let (found, expected) = (self.read_after(at, script), &self.members[at].tree);
        let differing =
            found.keys().chain(expected.keys()).filter(|path| found.get(*path) != expected.get(*path));
        let differences: BTreeMap<_, _> =
            differing.map(|path| (path, [found.get(path), expected.get(path)])).collect();
        assert!(differences.is_empty(), "{} differs from the model: {differences:#?}", NAMES[at]);
    }

    fn change(
        &mut self,
        at: usize,
        count: usize,
        mut edit: impl FnMut(&mut Rng, &mut Tree) -> Option<String>,
    ) {
        let (tree, mut script) = (&mut self.members[at].tree, String::new());
        for _ in 0..count {
            let before = written_lines(tree);
            script.extend(edit(&mut self.random, tree));
            self.deleted.extend(before.difference(&written_lines(tree)).cloned());
        }
        println!("in {}: {}", NAMES[at], script.replace("..", "").replace('\n', "|"));
        self.check_after(at, &script);
    }

    fn snapshot(&mut self, of: usize) -> Snapshot {
        self.time += 1;
        Snapshot { of, time: self.time, tree: self.members[of].tree.clone() }
    }

    fn fork(&mut self, parent: usize) {
        let (name, start) = (NAMES[self.members.len()], self.snapshot(parent));
        println!("fork {name} from {}", NAMES[parent]);
        self.scratch.fork(NAMES[parent], name);
        let (tree, starts) = (start.tree.clone(), [&[start], &self.members[parent].starts[..]].concat());
        self.members.push(Member { tree, starts, ..Member::default() });
    }

    /// The latest files of the fork's, or else of a forebear's, that the target need not be given.
    fn base(&self, fork: usize, target: usize) -> &Snapshot {
        let [theirs, ours] = [fork, target].map(|at| &self.members[at]);
        let of = |owner| ours.received.iter().chain(&ours.starts).filter(move |held| held.of == owner);
        let met = of(fork).chain(theirs.last_merged.get(&target)).max_by_key(|held| held.time);
        let inherited = theirs.starts.iter().find_map(|start| {
            if start.of == target || ours.starts.iter().any(|own| own.of == start.of) {
                return Some(start);
            }
            of(start.of)
                .max_by_key(|held| held.time)
                .map(|held| if held.time < start.time { held } else { start })
        });
        met.or(inherited).unwrap()
    }

    fn merge(&mut self, fork: usize, target: usize) {
        let (base, before) = (self.base(fork, target).clone(), self.members[target].tree.clone());
        let Some(expected) = model::merge(&self.scratch, [&base.tree, &before, &self.members[fork].tree])
        else {
            return;
        };
        println!("merge {} into {}", NAMES[fork], NAMES[target]);
        let arguments = ["--session", NAMES[target], "merge", NAMES[fork]];
        let result = self.scratch.json(&arguments);
        let merged = match expected {
            Ok(merged) => merged,
            Err(conflicts) => return self.resolve([fork, target], &result, &conflicts),
        };
        assert_fields(&result, json!({"status": "completed"}));
        let own =
            written_lines(&self.members[fork].tree).into_iter().filter(|line| line.starts_with(NAMES[fork]));
        let kept = written_lines(&merged);
        for line in own.chain(written_lines(&before)) {
            assert!(kept.contains(&line) || self.deleted.contains(&line), "{line:.30} is lost");
        }
        if merged != before && self.random.u8(..3) == 0 {
            let undone =
                self.scratch.run(&["--session", NAMES[target], "undo", &result["change_id"].to_string()]);
            assert!(undone.status.success(), "{undone:?}");
            self.check_after(target, "");
            assert_fields(&self.scratch.json(&arguments), json!({"changes": result["changes"]}));
        }
        self.counts[0] += usize::from(merged != before);
        self.members[target].tree = merged;
        self.check_after(target, "");

        if base.tree != self.members[fork].tree {
            let (now, [theirs, ours]) =
                (self.snapshot(fork), self.members.get_disjoint_mut([fork, target]).unwrap());
            let is_forebears_work = |start: &&Snapshot| start.time > base.time;
            ours.received.extend(
                theirs.starts.iter().filter(is_forebears_work).chain(&theirs.received).chain([&now]).cloned(),
            );
            ours.last_merged.insert(fork, now);
        }
    }

    /// Nothing has changed, and one side gives way for next time.
    fn resolve(&mut self, mut sides: [usize; 2], result: &Value, conflicts: &BTreeSet<String>) {
        assert_fields(result, json!({"status": "failed"}));
        let shown: BTreeSet<String> = serde_json::from_value(result["conflicts"].clone()).unwrap();
        // A folder that is in the way only for what conflicts in it may be named or not.
        let innermost = |all: &BTreeSet<String>| -> Vec<String> {
            let holds = |path: &str| all.iter().any(|inner| inner != path && tree::is_within(inner, path));
            all.iter().filter(|path| !holds(path)).cloned().collect()
        };
        assert_eq!(innermost(&shown), innermost(conflicts), "{result}");
        self.check_after(sides[1], "");
        self.counts[1] += 1;

        self.random.shuffle(&mut sides);
        let (other, mut paths) = (self.members[sides[1]].tree.clone(), shown.iter());
        self.change(sides[0], shown.len(), |_, tree| Some(tree::copy(tree, &other, paths.next()?)));
    }

    /// Merges either go both ways between parents and children, or one way between any two. Otherwise two sessions
    /// can have several common points, of which none is the right one.
    fn step(&mut self, goes_both_ways: bool) {
        let count = self.members.len();
        let (at, other) = (self.random.usize(..count), self.random.usize(..count));
        match self.random.u8(..10) {
            roll if count < 3 || roll == 0 && count < NAMES.len() => self.fork(at),
            0..=5 => {
                let edits = self.random.usize(1..4);
                self.change(at, edits, |random, tree| edits::edit(random, tree, NAMES[at]));
            }
            _ => {
                let fork = self.random.usize(1..count);
                match self.members[fork].starts[0].of {
                    parent if goes_both_ways && parent != HOST && self.random.bool() => {
                        self.merge(parent, fork)
                    }
                    parent if goes_both_ways => self.merge(fork, parent),
                    _ if other != fork && !self.members[fork].last_merged.contains_key(&other) => {
                        self.merge(fork, other)
                    }
                    _ => self.merge(fork, HOST),
                }
            }
        }
    }
}

fn run(seed: u64) -> [usize; 2] {
    println!("seed {seed}");
    let (scratch, random, members) = (Scratch::new(), Rng::with_seed(seed), vec![Member::default()]);
    scratch.shell("rm held");
    let mut run = Run { scratch, random, members, time: 0, deleted: BTreeSet::new(), counts: [0; 2] };
    run.change(HOST, 14, |random, tree| edits::add(random, tree, NAMES[HOST]));
    (0..STEPS).for_each(|_| run.step(seed.is_multiple_of(2)));
    (0..run.members.len()).for_each(|at| run.check_after(at, ""));
    run.counts
}

#[test]
fn merges_agree_with_a_model_and_lose_nothing() {
    let number = |name, default| std::env::var(name).map_or(default, |number| number.parse::<u64>().unwrap());
    let first = number("STOCKADE_TEST_SEED", 0);
    let counts: Vec<_> = (first..first + number("STOCKADE_TEST_CASES", 2)).map(run).collect();
    let [clean, conflicting] = [0, 1].map(|kind| counts.iter().map(|each| each[kind]).sum::<usize>());
    println!("{clean} merges changed files, and {conflicting} conflicted");
    assert!(clean > conflicting && conflicting > 0);
}
