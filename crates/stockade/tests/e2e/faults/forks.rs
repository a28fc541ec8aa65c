//! Forks and merges under the faults, in a workspace of their own. Each cycle changes the files of one folder.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use serde_json::json;

use super::side::{Side, SideWork};
use crate::support::*;

const FILES: [&str; 4] = ["a", "b", "c", "d"];
const HOST: &str = "host";

/// What was acknowledged of one fork.
#[derive(Default)]
struct Cycle {
    name: String,
    is_written: bool,
    is_merged: bool,
}

pub struct Forker<'a> {
    side: Side<'a>,
    random: Rng,
    cycles: Vec<Cycle>,
    begun: u64,
    merged: u64,
}

impl<'a> Forker<'a> {
    pub fn new(scratch: &'a Scratch, random: Rng) -> Self {
        Self { side: Side::new(scratch, "forked", HOST), random, cycles: Vec::new(), begun: 0, merged: 0 }
    }

    fn attempt(&mut self, cycle: &mut Cycle) -> Option<()> {
        let name = cycle.name.clone();
        let parent = if self.random.bool() { HOST.into() } else { format!("{name}-parent") };
        if parent != HOST {
            self.side.run(HOST, &["fork", &parent])?;
        }
        self.side.run(&parent, &["fork", &name])?;
        let hunk = |file| format!("*** Update File: {name}/{file}\n@@\n-old\n+new\n");
        let patch = json!({"patch": format!("*** Begin Patch\n{}*** End Patch", FILES.map(hunk).concat())});
        let written = self.side.run(&name, &["call", "apply_patch", &patch.to_string()])?;
        cycle.is_written = written["status"] == "completed";
        self.side.run(HOST, &["merge", &name])?;
        cycle.is_merged = cycle.is_written;
        self.side.run(HOST, &["drop", &name, &parent][..if parent == HOST { 2 } else { 3 }]).map(drop)
    }
}

impl SideWork for Forker<'_> {
    fn step(&mut self) {
        self.begun += 1;
        let mut cycle = Cycle { name: format!("c{}", self.begun), ..Cycle::default() };
        FILES
            .iter()
            .for_each(|file| self.side.scratch.write(&format!("forked/{}/{file}", cycle.name), "old\n"));
        let _cut_off = self.attempt(&mut cycle);
        self.merged += u64::from(cycle.is_merged);
        self.cycles.push(cycle);
    }

    /// Each folder is wholly old or wholly new, and no acknowledged work is gone.
    fn audit(&mut self) {
        // Should a write not have been taken back cleanly, this call would say so.
        assert!(self.side.run(HOST, &["changes"]).is_some() && self.side.run(HOST, &["gc"]).is_some());
        let forks = self.side.sessions();
        for Cycle { name, is_written, is_merged } in std::mem::take(&mut self.cycles) {
            let on_host = || {
                let entries = fs::read_dir(self.side.scratch.path(&format!("forked/{name}"))).unwrap();
                let texts: Vec<String> =
                    entries.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
                assert!(
                    texts.len() == FILES.len() && BTreeSet::from_iter(&texts).len() == 1,
                    "{name} is torn: {texts:?}"
                );
                texts[0].clone()
            };
            assert!(on_host() == "new\n" || !is_merged, "the merge of {name} is lost");
            if forks.contains(&name) {
                let inside = self
                    .side
                    .run(&name, &["run", "-c", &format!("sort -u {name}/*; ls -A {name} | wc -l")])
                    .unwrap();
                let inside = (&inside["stdout"]).text();
                assert!(inside == "new\n4\n" || inside == "old\n4\n" && !is_written, "{name} has {inside}");
                assert!(
                    self.side.run(HOST, &["merge", &name]).is_some() && inside.starts_with(&on_host()),
                    "{name}"
                );
            } else {
                assert!(on_host() == "new\n" || !is_written, "{name} was dropped with its work");
            }
        }
        let forks: Vec<&str> = forks.iter().map(String::as_str).collect();
        assert!(forks.is_empty() || self.side.run(HOST, &[&["drop"], &forks[..]].concat()).is_some());
        self.side.scratch.shell(r#"rm -rf ../forked/*; "$STOCKADE" -C ../forked --session host gc --all"#);
        let folder =
            self.side.scratch.shell(r#"realpath "$STOCKADE_STATE_DIR"/workspaces/*/sessions/host/../.."#);
        let folder = folder.trim();
        assert_eq!(
            self.side.scratch.shell(&format!("find {folder}/layers -mindepth 1 ! -name merges; true")),
            ""
        );
        self.side.close();
    }

    fn tally(&self) -> (&'static str, u64, u64) {
        ("forks and merges", self.begun, self.merged)
    }
}
