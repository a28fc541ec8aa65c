//! The Rust API.

use std::sync::{Arc, mpsc};

use stockade::{
    CallControl, ErrorCode, ExecCommand, Mode, OutputEvent, ReadOutput, Status, Stockade, Stream, WaitMode,
    WriteStdin,
};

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

#[test]
fn a_subscriber_gets_both_streams_in_order_live_or_late() {
    let scratch = Scratch::new();
    let stockade = open(&scratch);
    let id = scratch.start("echo a; read; echo b >&2; read; echo c; read; exit 3");
    let describe = |event: std::io::Result<OutputEvent>| match event.unwrap() {
        OutputEvent::Output { stream, cursor, bytes, .. } => {
            format!("{stream}@{cursor} {}", (&bytes).text().trim())
        }
        OutputEvent::Ended(result) => format!("exit {:?}", result.exit_code),
        other => panic!("{other:?}"),
    };
    let answer = |_: &String| {
        let mut line = WriteStdin::new(id);
        line.chars = "\n".into();
        stockade.write_stdin(line).unwrap();
    };
    let expected = ["stdout@0 a", "stderr@0 b", "stdout@2 c", "exit Some(3)"];
    assert_eq!(stockade.subscribe(id).unwrap().map(describe).inspect(answer).collect::<Vec<_>>(), expected);
    assert_eq!(stockade.subscribe(id).unwrap().map(describe).collect::<Vec<_>>(), expected);
}

#[test]
fn a_slow_subscriber_gets_a_gap_and_never_holds_the_job_back() {
    let scratch = Scratch::new();
    scratch.write("workspace/stockade.toml", "[limits]\nstored_output = '1MiB'");
    let stockade = open(&scratch);
    let id = scratch.start("echo; read; head -c 50000000 /dev/zero");
    let mut subscription = stockade.subscribe(id).unwrap();
    subscription.next();
    let mut go = WriteStdin::new(id);
    (go.eof, go.wait.wait_mode) = (true, Some(WaitMode::Completion));
    assert_eq!(stockade.write_stdin(go).unwrap().status, Status::Completed);

    let (mut next, mut gaps) = (1, 0);
    for event in subscription {
        match event.unwrap() {
            OutputEvent::Output { stream: Stream::Stdout, cursor, bytes, .. } if cursor == next => {
                next += bytes.len() as u64
            }
            OutputEvent::Gap { range, .. } if range.start == next => (next, gaps) = (range.end, gaps + 1),
            other => assert!(matches!(other, OutputEvent::Ended(_))),
        }
    }
    assert_eq!((next, gaps), (50_000_001, 1));
}

#[test]
fn an_interrupt_ends_a_subscription_and_not_its_job() {
    let scratch = Scratch::new();
    let id = scratch.start("echo begun; sleep 600");
    let control = Arc::new(CallControl::new().unwrap());
    let stockade = open(&scratch).with_control(Arc::clone(&control));
    let mut subscription = stockade.subscribe(id).unwrap();
    subscription.next();
    let rest = std::thread::spawn(move || subscription.count());
    control.interrupt();
    assert_eq!(rest.join().unwrap(), 0);
    assert_eq!(stockade.read_output(ReadOutput::new(id)).unwrap().status, Status::Running);
}
