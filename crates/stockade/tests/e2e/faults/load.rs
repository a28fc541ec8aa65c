//! The work that goes on under the faults, and a note of each thing that Stockade acknowledged.

use std::collections::BTreeMap;
use std::process::Output;

use fastrand::Rng;
use serde_json::{Value, json};

use super::processes;
use crate::support::*;

/// As many as [`Worker::count`] is called with.
pub const KINDS_ACKNOWLEDGED: usize = 6;
const FILES_PER_ROUND: u64 = 40;
const MAX_LASTING: usize = 3;

/// A command that adds a line to the file `marker` each time that it runs, and must never run twice.
pub struct Once {
    pub marker: String,
    request: Value,
    pub job: Option<u64>,
    pub has_completed: bool,
    /// False while every answer has said that nothing ran.
    pub may_have_run: bool,
}

/// What was acknowledged in one round. `gc --all` ends that.
#[derive(Default)]
pub struct Round {
    pub jobs: Vec<u64>,
    pub output: Vec<(u64, String)>,
    /// Each change that undo covers, and its files.
    pub changes: Vec<(u64, Vec<String>)>,
    /// The name that a job's process has, for those that go on until they are stopped.
    pub lasting: Vec<(u64, String)>,
    untouched: Vec<String>,
}

pub struct Worker<'a> {
    scratch: &'a Scratch,
    id: u64,
    random: Rng,
    server: Option<Server>,
    steps: u64,
    pub keyed: Vec<Once>,
    pub approved: Vec<Once>,
    pub stored: Vec<String>,
    pub round: Round,
    pub tally: BTreeMap<&'static str, u64>,
}

/// What a file of this name holds when it is made.
pub fn content(name: &str) -> String {
    format!("{name}\n").repeat(200)
}

impl<'a> Worker<'a> {
    pub fn new(scratch: &'a Scratch, id: u64, random: Rng) -> Self {
        let (keyed, approved, stored, round, tally) = Default::default();
        Self { scratch, id, random, server: None, steps: 0, keyed, approved, stored, round, tally }
    }

    pub fn prepare(&mut self, round: u64) {
        let untouched =
            (0..FILES_PER_ROUND).map(|file| format!("files/{round}-{}-{file}", self.id)).collect();
        self.round = Round { untouched, ..Round::default() };
        self.round
            .untouched
            .iter()
            .for_each(|file| self.scratch.write(&format!("workspace/{file}"), content(file)));
    }

    /// With the faults over, a call must succeed. Only the first can find its server dead.
    pub fn call_calmly(&mut self) {
        let mut call = || self.request("exec_command", json!({"cmd": "echo calm"}));
        let result = call().or_else(call).unwrap();
        assert_fields(&result, json!({"status": "completed", "stdout": "calm\n", "notes": null}));
    }

    pub fn step(&mut self) {
        self.steps += 1;
        let name = format!("w{}s{}x", self.id, self.steps);
        let _cut_off = match self.random.u8(..16) {
            0..=1 => self.run_keyed(&name),
            2..=3 => self.repeat_keyed(),
            4..=5 => self.run_approved(&name),
            6..=7 => self.print(&name),
            8..=10 => self.change_file(),
            11..=13 => self.start_or_stop(&name),
            14 => self.store(name),
            _ => self.run(&["gc"]).map(drop),
        };
    }

    fn run_keyed(&mut self, name: &str) -> Option<()> {
        let request = json!({"cmd": format!("echo >>../outside/{name}; echo {name}"), "key": name});
        let mut once = Once::new(format!("outside/{name}"), request);
        (0..2).for_each(|_| self.attempt(&mut once, "keyed"));
        self.keyed.push(once);
        Some(())
    }

    fn repeat_keyed(&mut self) -> Option<()> {
        let index = self.random.choice(0..self.keyed.len())?;
        let mut once = self.keyed.swap_remove(index);
        self.attempt(&mut once, "keyed");
        self.keyed.push(once);
        Some(())
    }

    /// Approves once, and then asks for more than that.
    fn run_approved(&mut self, name: &str) -> Option<()> {
        let script = format!("echo >>../guarded/{name}");
        let request = json!({"cmd": script, "permissions": ["write:../guarded"], "justification": "-", "yield_time_ms": 50});
        let id = self.request("exec_command", request.clone())?["approval_id"].as_str()?.to_owned();
        self.run(&["approve", &id]);
        let mut once = Once::new(format!("guarded/{name}"), request);
        (0..3).for_each(|_| self.attempt(&mut once, "approved"));
        self.approved.push(once);
        Some(())
    }

    fn attempt(&mut self, once: &mut Once, kind: &'static str) {
        let Some(result) = self.call("exec_command", once.request.clone()) else {
            return once.may_have_run = true;
        };
        once.may_have_run |= result["status"] != "refused" && result["status"] != "pending_approval";
        if let Some(job) = result["job_id"].as_u64() {
            assert_eq!(*once.job.get_or_insert(job), job, "{}: {result}", once.marker);
        }
        if result["status"] == "completed" && !std::mem::replace(&mut once.has_completed, true) {
            self.count(kind);
        }
    }

    fn print(&mut self, name: &str) -> Option<()> {
        let lines = self.random.u32(1..300);
        let result = self.launch(json!({"cmd": format!("seq -f '{name} %g' {lines}")}))?;
        if result["status"] == "completed" && result["notes"].is_null() {
            let whole: String = (1..=lines).map(|line| format!("{name} {line}\n")).collect();
            assert_fields(&result, json!({"stdout": whole}));
        }
        Some(())
    }

    /// Each file changes once, and at a stroke, so that every change can be undone by itself.
    fn change_file(&mut self) -> Option<()> {
        let file = self.round.untouched.pop()?;
        match self.random.u8(..3) {
            0 => self.call("write_file", json!({"path": file, "content": "replaced\n"})),
            1 => self.launch(json!({"cmd": format!("echo more >>{file}")})),
            _ => self.launch(json!({"argv": ["rm", file]})),
        }
        .map(drop)
    }

    fn start_or_stop(&mut self, name: &str) -> Option<()> {
        if self.round.lasting.len() < MAX_LASTING {
            let (script, tty) =
                (format!("exec -a {name} bash -c 'echo begun; read -t 3600'"), self.random.bool());
            // On a full disk the line is lost, and the wait for it would run to its default end.
            let result = self.launch(json!({
                "cmd": script, "background": true, "tty": tty, "wait_for": "begun", "yield_time_ms": 500
            }))?;
            self.round.lasting.push((result["job_id"].as_u64()?, name.into()));
            return Some(());
        }
        let (job, name) = self.round.lasting.remove(0);
        let result = self.call("stop_command", json!({"job_id": job}))?;
        if result["status"] == "canceled" {
            assert!(
                !processes::all().iter().any(|process| process.command_line.starts_with(&name)),
                "{result}"
            );
            self.count("stopped");
        }
        Some(())
    }

    fn store(&mut self, name: String) -> Option<()> {
        let file = format!("uploads/{name}");
        self.scratch.write(&file, content(&name));
        self.run(&["store", "put", self.scratch.path(&file).to_str()?, &name])?;
        self.stored.push(name);
        self.count("stored");
        Some(())
    }

    fn launch(&mut self, request: Value) -> Option<Value> {
        let result = self.call("exec_command", request)?;
        self.round.jobs.extend(result["job_id"].as_u64());
        Some(result)
    }

    /// Takes note of any output and change in the result.
    fn call(&mut self, tool: &str, arguments: Value) -> Option<Value> {
        let result = self.request(tool, arguments)?;
        if let Some((job, stdout)) = result["job_id"].as_u64().zip(result["stdout"].as_str())
            && result["omitted_bytes"].is_null()
        {
            self.round.output.push((job, stdout.into()));
            self.count("output");
        }
        if let Some(change) = result["change_id"].as_u64().filter(|_| result["not_covered"].is_null()) {
            let lists = ["modified", "deleted"].map(|kind| result["changes"][kind].as_array());
            self.round
                .changes
                .push((change, lists.into_iter().flatten().flatten().map(|file| file.text()).collect()));
            self.count("change");
        }
        Some(result)
    }

    /// `None` if the server was killed.
    fn request(&mut self, tool: &str, arguments: Value) -> Option<Value> {
        let mut server =
            self.server.take().or_else(|| Server::try_start(self.scratch, &["mcp", "--structured"]))?;
        let mut answer = server.try_request("tools/call", json!({"name": tool, "arguments": arguments}))?;
        assert!(answer["error"].is_null(), "{answer}");
        self.server = Some(server);
        Some(answer["result"]["structuredContent"].take())
    }

    /// `None` unless it succeeded.
    fn run(&self, arguments: &[&str]) -> Option<Output> {
        let output = self.scratch.run(arguments);
        assert!(!(&output.stderr).text().contains("panicked"), "{output:?}");
        Some(output).filter(|output| output.status.success())
    }

    fn count(&mut self, kind: &'static str) {
        *self.tally.entry(kind).or_default() += 1;
    }
}

impl Once {
    fn new(marker: String, request: Value) -> Self {
        Self { marker, request, job: None, has_completed: false, may_have_run: false }
    }
}
