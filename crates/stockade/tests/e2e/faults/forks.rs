//! Forks and merges under the faults, in a workspace of their own. Each cycle changes the files of one folder.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use super::processes;
use crate::support::*;

const FILES: [&str; 4] = ["a", "b", "c", "d"];
/// So that the campaign's `default` is the only one.
const HOST: &str = "host";

/// What was acknowledged of one fork.
#[derive(Default)]
struct Cycle {
    name: String,
    is_written: bool,
    is_merged: bool,
}

pub struct Forker<'a> {
    scratch: &'a Scratch,
    random: Rng,
    cycles: Vec<Cycle>,
    pub begun: u64,
    pub merged: u64,
}

impl<'a> Forker<'a> {
    pub fn new(scratch: &'a Scratch, random: Rng) -> Self {
        Self { scratch, random, cycles: Vec::new(), begun: 0, merged: 0 }
    }

    /// It goes as far as the faults let it.
    pub fn step(&mut self) {
        self.begun += 1;
        let mut cycle = Cycle { name: format!("c{}", self.begun), ..Cycle::default() };
        FILES.iter().for_each(|file| self.scratch.write(&format!("forked/{}/{file}", cycle.name), "old\n"));
        let _cut_off = self.attempt(&mut cycle);
        self.merged += u64::from(cycle.is_merged);
        self.cycles.push(cycle);
    }

    fn attempt(&mut self, cycle: &mut Cycle) -> Option<()> {
        let name = cycle.name.clone();
        let parent = if self.random.bool() { HOST.into() } else { format!("{name}-parent") };
        if parent != HOST {
            self.run(HOST, &["fork", &parent])?;
        }
        self.run(&parent, &["fork", &name])?;
        let hunk = |file| format!("*** Update File: {name}/{file}\n@@\n-old\n+new\n");
        let patch = json!({"patch": format!("*** Begin Patch\n{}*** End Patch", FILES.map(hunk).concat())});
        let written = self.run(&name, &["call", "apply_patch", &patch.to_string()])?;
        cycle.is_written = written["status"] == "completed";
        self.run(HOST, &["merge", &name])?;
        cycle.is_merged = cycle.is_written;
        self.run(HOST, &["drop", &name, &parent][..if parent == HOST { 2 } else { 3 }]).map(drop)
    }

    /// With the faults over: each folder is wholly old or wholly new, and no acknowledged work is gone.
    pub fn audit(&mut self) {
        // Should a write not have been taken back cleanly, this call would say so.
        assert!(self.run(HOST, &["changes"]).is_some() && self.run(HOST, &["gc"]).is_some());
        let listed = self.run(HOST, &["sessions"]).unwrap();
        let forks: Vec<String> = listed["sessions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|each| (&each["name"]).text())
            .filter(|name| name != HOST)
            .collect();
        for Cycle { name, is_written, is_merged } in std::mem::take(&mut self.cycles) {
            let on_host = || {
                let entries = fs::read_dir(self.scratch.path(&format!("forked/{name}"))).unwrap();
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
                    .run(&name, &["run", "-c", &format!("sort -u {name}/*; ls -A {name} | wc -l")])
                    .unwrap();
                let inside = (&inside["stdout"]).text();
                assert!(inside == "new\n4\n" || inside == "old\n4\n" && !is_written, "{name} has {inside}");
                assert!(
                    self.run(HOST, &["merge", &name]).is_some() && inside.starts_with(&on_host()),
                    "{name}"
                );
            } else {
                assert!(on_host() == "new\n" || !is_written, "{name} was dropped with its work");
            }
        }
        let forks: Vec<&str> = forks.iter().map(String::as_str).collect();
        assert!(forks.is_empty() || self.run(HOST, &[&["drop"], &forks[..]].concat()).is_some());
        self.scratch.shell(r#"rm -rf ../forked/*; "$STOCKADE" -C ../forked --session host gc --all"#);
        let folder = self.scratch.shell(r#"realpath "$STOCKADE_STATE_DIR"/workspaces/*/sessions/host/../.."#);
        let folder = folder.trim();
        assert_eq!(self.scratch.shell(&format!("find {folder}/layers -mindepth 1 ! -name merges; true")), "");
        // Its keeper and its engine would count as leaks.
        assert!(self.run(HOST, &["drop", HOST]).is_some());
        // An engine that started on a full disk has no pid file.
        processes::all()
            .iter()
            .filter(|process| process.name == "stockade-engine" && process.command_line.contains("/forked\0"))
            .for_each(|engine| self.scratch.kill(engine.pid.as_raw_pid()));
    }

    /// `None` unless it succeeded.
    fn run(&self, session: &str, arguments: &[&str]) -> Option<Value> {
        let output = self
            .scratch
            .stockade(&["-C", "../forked", "--json", "--session", session])
            .args(arguments)
            .output()
            .unwrap();
        assert!(!(&output.stderr).text().contains("panicked"), "{output:?}");
        serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success())
    }
}
