//! The Rust API.

use std::sync::{Arc, mpsc};

use stockade::{CallControl, ErrorCode, ExecCommand, Mode, ReadOutput, Status, Stockade};

use crate::support::*;

pub fn open(scratch: &Scratch) -> Stockade {
    let builder = Stockade::builder().workspace(scratch.path("workspace")).state_dir(scratch.path("state"));
    builder.session("default").mode(Mode::Workspace).program(binary()).build().unwrap()
}

#[test]
fn the_library_and_the_command_see_the_same_jobs() {
    let scratch = Scratch::new();
    let stockade = open(&scratch);
    let result = stockade.exec_command(ExecCommand::script("echo typed; exit 3")).unwrap();
    assert_eq!((result.status, result.exit_code, &*result.stdout), (Status::Failed, Some(3), "typed\n"));
    assert_eq!(scratch.run(&["logs", "1"]).stdout, b"typed\n");
    assert_eq!(stockade.read_output(ReadOutput::new(2)).unwrap_err().code, ErrorCode::NotFound);
}

#[test]
fn an_interrupt_ends_the_wait_and_a_cancel_ends_the_job() {
    let scratch = Scratch::new();
    let stockade = open(&scratch);
    for (cut_short, expected) in
        [(CallControl::interrupt as fn(&_), Status::Running), (CallControl::cancel, Status::Canceled)]
    {
        let (reports, progress) = mpsc::channel();
        let control =
            Arc::new(CallControl::new().unwrap().on_progress(move |report| drop(reports.send(report))));
        let controlled = stockade.with_control(Arc::clone(&control));
        let call =
            std::thread::spawn(move || controlled.exec_command(ExecCommand::script("echo begun; sleep 600")));
        assert!(progress.iter().any(|report| report.output == "begun\n"));
        cut_short(&control);
        assert_eq!(call.join().unwrap().unwrap().status, expected);
    }
}

#[test]
fn a_program_that_did_not_call_init_is_told_to() {
    assert_contains(&Stockade::builder().build().unwrap_err().message, "stockade::init()");
}

#[test]
fn the_example_runs_as_its_own_keeper() {
    let scratch = Scratch::new();
    let output = scratch.command(binary().with_file_name("examples/embed")).output().unwrap();
    assert_contains(&output.stdout, "the host is read-only\n");
    assert_contains(&output.stdout, "apple\npear\n");
}
