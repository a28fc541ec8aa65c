//! What a power cut can leave of unsynced files, made by hand. `tests/vm` has real cuts, which seldom leave these.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Makes the job's record one from before a restart.
fn restart(scratch: &Scratch, job: u64) {
    scratch.await_supervisor(job);
    let (file, boot) = (scratch.job_folder(job).join("record.json"), stockade_disk::boot_id().unwrap());
    fs::write(&file, fs::read_to_string(&file).unwrap().replace(boot, "an earlier boot")).unwrap();
}

#[track_caller]
fn assert_doubted(scratch: &Scratch, job: u64, is_doubted: bool) {
    let result = scratch.call("read_output", json!({"job_id": job}));
    assert_fields(&result, json!({"status": "completed"}));
    let logs = scratch.run(&["logs", &job.to_string()]);
    for text in [(&result["text"]).text(), (&logs.stderr).text()] {
        assert_eq!(text.contains("a power cut may have caused"), is_doubted, "{text}");
    }
}

#[test]
fn output_that_has_not_outlasted_its_record_does_not_pass_as_whole() {
    let scratch = Scratch::new();
    let job = scratch.exec("seq 1000")["job_id"].as_u64().unwrap();
    restart(&scratch, job);
    assert_doubted(&scratch, job, false);
    let file = scratch.job_folder(job).join("stdout.0");
    let whole = fs::read(&file).unwrap();
    for left in [vec![], whole[..1024].into(), [&whole[..3584], &vec![0; whole.len() - 3584]].concat()] {
        fs::write(&file, left).unwrap();
        assert_doubted(&scratch, job, true);
    }
}

#[test]
fn zeros_that_were_synced_or_are_of_this_boot_are_not_doubted() {
    let scratch = Scratch::new();
    scratch.call("exec_command", json!({"cmd": "head -c 2000 /dev/zero", "key": "k"}));
    scratch.exec("head -c 2000 /dev/zero");
    restart(&scratch, 1);
    [1, 2].into_iter().for_each(|job| assert_doubted(&scratch, job, false));
}

#[test]
fn output_that_was_rotated_out_is_not_put_down_to_a_power_cut() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\nstored_output = '64KiB'");
    scratch.exec("seq 100000");
    restart(&scratch, 1);
    assert_doubted(&scratch, 1, false);
    fs::write(scratch.job_folder(1).join("stdout.0"), "").unwrap();
    assert_doubted(&scratch, 1, true);
}

#[test]
fn a_job_that_has_left_processes_still_knows_how_much_it_had_printed() {
    let scratch = Scratch::new();
    assert_fields(&scratch.exec("seq 9; sleep 600 &"), json!({"left_running": ["sleep 600"]}));
    scratch.kill(scratch.supervisor(1));
    restart(&scratch, 1);
    fs::write(scratch.job_folder(1).join("stdout.0"), "").unwrap();
    assert_doubted(&scratch, 1, true);
}

#[test]
fn files_that_were_left_empty_or_as_zeros_hold_nothing_up() {
    let scratch = Scratch::new();
    scratch.exec("true");
    let session = scratch.session_folder();
    fs::write(session.join("session.json"), "").unwrap();
    for file in [session.join("terms.json"), scratch.history_folder().join("journal")] {
        fs::write(file, [0; 300]).unwrap();
    }
    let written = scratch.call("write_file", json!({"path": "file", "content": "new"}));
    assert_fields(&written, json!({"status": "completed"}));
    let described: Value = serde_json::from_slice(&fs::read(session.join("session.json")).unwrap()).unwrap();
    assert_fields(&described, json!({"workspace": scratch.path("workspace")}));
}
