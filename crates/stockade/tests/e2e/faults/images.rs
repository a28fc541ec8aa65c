//! Pulls from a registry, image sessions, their forks and commits, under the faults.

use std::fs;

use fastrand::Rng;
use serde_json::json;

use super::load::content;
use super::side::{Side, SideWork};
use crate::image_store::built::{Built, header, tar};
use crate::image_store::mock_registry::Registry;
use crate::support::*;

const OWN: &str = "imager";
const FILES: usize = 20;

/// What was acknowledged of one session.
#[derive(Default)]
struct Cycle {
    name: String,
    is_written: bool,
    is_forked: bool,
    is_committed: bool,
}

pub struct Imager<'a> {
    side: Side<'a>,
    random: Rng,
    registry: Registry,
    /// A pull was acknowledged, and no removal has been begun since.
    is_pulled: bool,
    cycles: Vec<Cycle>,
    begun: u64,
    committed: u64,
}

impl<'a> Imager<'a> {
    pub fn new(scratch: &'a Scratch, random: Rng) -> Self {
        let busybox = fs::read(scratch.shell("command -v busybox").trim()).unwrap();
        let (mut programs, mut entry) = (tar::Builder::new(Vec::new()), header(b'0', busybox.len() as u64));
        entry.set_mode(0o755);
        programs.append_data(&mut entry, "bin/busybox", &busybox[..]).unwrap();
        let files = Vec::from_iter((0..FILES).map(|file| format!("data/{file}={}", content("data"))));
        let files = tar(&Vec::from_iter(files.iter().map(String::as_str).chain(["bin/sh -> busybox"])));
        let registry =
            Registry::new(&Built::of_tars(vec![programs.into_inner().unwrap(), files]), |_, sound| sound);
        let side = Side::new(scratch, "imaged", OWN);
        Self { side, random, registry, is_pulled: false, cycles: Vec::new(), begun: 0, committed: 0 }
    }

    fn attempt(&mut self, cycle: &mut Cycle) -> Option<()> {
        let (name, reference) = (cycle.name.clone(), self.registry.reference());
        if self.is_pulled && self.random.u8(..4) == 0 {
            self.is_pulled = false;
            self.side.run(OWN, &["image", "rm", &reference]);
        }
        // Otherwise the session's first call pulls it.
        if self.random.bool() {
            self.side.run(OWN, &["image", "pull", &reference])?;
            self.is_pulled = true;
        }
        let request = json!({"cmd": format!("echo {name} >/made")}).to_string();
        let written = self.side.run(&name, &["--image", &reference, "call", "exec_command", &request])?;
        cycle.is_written = written["status"] == "completed";
        cycle.is_written.then_some(())?;
        if self.random.bool() {
            cycle.is_forked = self.side.run(&name, &["fork", &format!("{name}-fork")]).is_some();
        }
        self.side.run(&name, &["image", "commit", &name]).map(|_| cycle.is_committed = true)
    }

    /// The session's root has every file of the pulled image, and `made` in the file that a cycle writes.
    #[track_caller]
    fn assert_whole(&self, session: &str, image: &[&str], made: &str) {
        let script =
            "/bin/busybox cat /data/* | /bin/busybox uniq -c; /bin/busybox cat /made 2>/dev/null; true";
        let found = self.side.run_calmly(session, &[image, &["run", "-c", script]].concat());
        let words = Vec::from_iter(found["stdout"].as_str().unwrap_or_default().split_whitespace());
        let lines = content("data").lines().count() * FILES;
        assert_eq!(words.join(" "), format!("{lines} data {made}").trim_end(), "{session}: {found}");
    }
}

impl SideWork for Imager<'_> {
    fn step(&mut self) {
        self.begun += 1;
        let mut cycle = Cycle { name: format!("i{}x", self.begun), ..Cycle::default() };
        let _cut_off = self.attempt(&mut cycle);
        self.committed += u64::from(cycle.is_committed);
        self.cycles.push(cycle);
    }

    /// An image that is listed is whole, none that was acknowledged is gone, and removing them all leaves nothing.
    fn audit(&mut self) {
        let listed = self.side.run_calmly(OWN, &["image", "ls"]);
        let listed = Vec::from_iter(
            listed["images"].as_array().unwrap().iter().map(|each| (&each["reference"]).text()),
        );
        let pulled = self.registry.reference();
        if listed.contains(&pulled) {
            self.assert_whole("probe", &["--image", &pulled], "");
        }
        assert!(
            !std::mem::take(&mut self.is_pulled) || listed.contains(&pulled),
            "the pull is lost: {listed:?}"
        );
        for Cycle { name, is_written, is_forked, is_committed } in std::mem::take(&mut self.cycles) {
            for (session, is_acknowledged) in
                [(name.clone(), is_written), (format!("{name}-fork"), is_forked)]
            {
                if is_acknowledged {
                    self.assert_whole(&session, &[], &name);
                }
            }
            match listed.iter().find(|reference| reference.contains(&name)) {
                Some(image) => self.assert_whole(&format!("{name}-probe"), &["--image", image], &name),
                None => assert!(!is_committed, "the commit {name} is lost: {listed:?}"),
            }
        }
        self.side.close();
        listed.iter().for_each(|image| drop(self.side.run_calmly(OWN, &["image", "rm", image])));
        self.side.run_calmly(OWN, &["gc"]);
        let left =
            self.side.scratch.shell(r#"find "$STOCKADE_STATE_DIR"/images -mindepth 2 ! -type d; true"#);
        assert_eq!(left, "");
    }

    fn tally(&self) -> (&'static str, u64, u64) {
        ("images", self.begun, self.committed)
    }
}
