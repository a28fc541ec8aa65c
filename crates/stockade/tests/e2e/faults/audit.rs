//! Holds what Stockade acknowledged against what there is.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::load::{Once, Worker, content};
use super::processes::{self, eventually};
use crate::support::*;

/// A record that was `truncated` may be reported as corrupt, and may cost nothing else.
pub fn round(scratch: &Scratch, workers: &mut [Worker], truncated: &[PathBuf]) {
    let is_truncated = |record: String| truncated.iter().any(|path| path.ends_with(&record));
    let mut server = Server::start(scratch);
    let lasting: Vec<_> = workers.iter().flat_map(|worker| &worker.round.lasting).collect();
    eventually(|| false_status(&server.call("list_commands", json!({})), &lasting));
    let stopped = scratch.run(&["stop", "--all"]);
    assert!(stopped.status.success(), "{stopped:?}");

    let mut ids = BTreeSet::new();
    for worker in &*workers {
        worker.keyed.iter().chain(&worker.approved).for_each(|once| ran_once(scratch, once));
        worker.round.jobs.iter().for_each(|id| assert!(ids.insert(id), "two jobs have the id {id}"));
        for (job, acknowledged) in &worker.round.output {
            let result = server.call("read_output", json!({"job_id": job}));
            let stored = if result["status"] == "refused" && is_truncated(format!("jobs/{job}/record.json")) {
                assert_refused(&result, "corrupt_record", "Its output is in");
                fs::read_to_string(scratch.job_folder(*job).join("stdout.0")).unwrap()
            } else {
                (&result["stdout"]).text()
            };
            assert!(stored.contains(acknowledged.trim_end()), "lost {acknowledged:?}: {result}");
        }
    }

    let changes: BTreeSet<_> = workers.iter().flat_map(|worker| &worker.round.changes).collect();
    for (id, files) in changes.into_iter().rev() {
        let result = server.call("undo_changes", json!({"change_id": id}));
        if result["error"]["code"] == "corrupt_record" && is_truncated(format!("changes/{id}.jsonl")) {
            continue;
        }
        assert_fields(&result, json!({"status": "completed"}));
        for file in files {
            assert!(scratch.read(&format!("workspace/{file}")) == content(file), "{file} is lost: {result}");
        }
    }
}

/// A job is `running` exactly while its process lives.
fn false_status(listing: &Value, lasting: &[&(u64, String)]) -> Option<String> {
    let processes = processes::all();
    let lives = |name: &str| processes.iter().any(|process| process.command_line.starts_with(name));
    let running: Vec<_> =
        listing["jobs"].as_array().unwrap().iter().filter(|job| job["status"] == "running").collect();
    let has_process =
        |job: &Value| job["command"].as_str().and_then(|text| text.split(' ').nth(2)).is_some_and(lives);
    let is_running = |id: u64| running.iter().any(|job| job["job_id"] == id);
    let dead = running.iter().find(|job| !has_process(job)).map(|job| format!("falsely running: {job}"));
    let unlisted = lasting.iter().find(|(id, name)| lives(name) && !is_running(*id));
    dead.or(unlisted.map(|(id, _)| format!("job {id} lives, and is not listed as running: {listing}")))
}

fn ran_once(scratch: &Scratch, once: &Once) {
    let runs = fs::read(scratch.path(&once.marker)).map_or(0, |lines| lines.len());
    let allowed = usize::from(once.has_completed)..=usize::from(once.may_have_run);
    assert!(allowed.contains(&runs), "{} ran {runs} times, not {allowed:?}", once.marker);
}

pub fn stored_files<'a>(scratch: &Scratch, names: impl Iterator<Item = &'a String>) {
    for name in names {
        let output = scratch.run(&["store", "get", name]);
        assert!(output.stdout == content(name).as_bytes(), "{name} is lost: {output:?}");
    }
}
