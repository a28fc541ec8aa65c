//! A person's decision lets exactly one request run, once.

mod answers;

use std::fs;

use serde_json::{Value, json};
use stockade::{Answer, ErrorCode, ExecCommand, Status, Stockade};

use crate::support::*;

const APPEND: &str = "echo ran >>../outside/runs";

fn asking(script: &str) -> Value {
    json!({"cmd": script, "permissions": ["write:../outside"], "justification": "to keep a log"})
}

fn escalating(script: &str) -> Value {
    json!({"cmd": script, "sandbox_permissions": "require_escalated", "justification": "it needs the host"})
}

fn with(mut request: Value, more: Value) -> Value {
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

#[track_caller]
fn pend(scratch: &Scratch, tool: &str, request: &Value) -> String {
    let result = scratch.call(tool, request.clone());
    assert_fields(&result, json!({"status": "pending_approval", "job_id": null}));
    (&result["approval_id"]).text()
}

#[track_caller]
fn approved(scratch: &Scratch, request: &Value, flags: &[&str]) -> Value {
    let id = pend(scratch, "exec_command", request);
    assert!(scratch.run(&[&["approve", &id], flags].concat()).status.success());
    scratch.call("exec_command", request.clone())
}

#[test]
fn an_approved_request_runs_once_and_says_that_it_had_more() {
    let (scratch, request) = (Scratch::new(), asking(APPEND));
    let id = pend(&scratch, "exec_command", &request);
    assert_eq!(pend(&scratch, "exec_command", &with(request.clone(), json!({"yield_time_ms": 1}))), id);
    assert!(!scratch.path("outside/runs").exists());
    scratch.run(&["approve", &id]);
    let result = scratch.call("exec_command", request.clone());
    assert_fields(
        &result,
        json!({"status": "completed", "approval_id": id, "granted": [scratch.permission("write", "outside")]}),
    );
    assert_contains(&result["text"], "It ran with write:");
    assert_ne!(pend(&scratch, "exec_command", &request), id);
    assert_fields(&scratch.exec(APPEND), json!({"status": "failed"}));
    assert_eq!(scratch.read("outside/runs"), "ran\n");
    assert_eq!(scratch.run(&["approve", &id]).status.code(), Some(127));
}

#[test]
fn a_permission_can_lead_to_a_path_that_could_not_be_written_as_one() {
    let scratch = Scratch::new();
    scratch.shell(r"cd ../outside; mkdir '$a*?' $'\xff'; ln -s '$a*?' odd; ln -s $'\xff' raw");
    let through = |link: &str| {
        with(asking("touch ../outside/odd/new"), json!({"permissions": [format!("write:../outside/{link}")]}))
    };
    let id = pend(&scratch, "exec_command", &through("odd"));
    assert_contains(&scratch.run(&["approve", &id, "--always"]).stderr, "a rule cannot name");
    assert!(scratch.run(&["approve", &id]).status.success());
    assert_fields(
        &scratch.call("exec_command", through("odd")),
        json!({"status": "completed", "granted": [scratch.permission("write", "outside/$a*?")]}),
    );
    assert_refused(&scratch.call("exec_command", through("raw")), "invalid_argument", "UTF-8");
}

#[test]
fn any_difference_asks_again() {
    let scratch = Scratch::new();
    scratch.shell("mkdir a b; ln -s a here");
    let request = with(asking("true"), json!({"workdir": "here", "context": "c"}));
    let id = pend(&scratch, "exec_command", &request);
    scratch.run(&["approve", &id]);
    let is_pending = |result: Value| assert_fields(&result, json!({"status": "pending_approval"}));
    for change in [
        json!({"cmd": "true "}),
        json!({"env": ["A=1"]}),
        json!({"stdin": "x"}),
        json!({"justification": "j"}),
    ] {
        is_pending(scratch.call("exec_command", with(request.clone(), change)));
    }
    for flags in [["--session", "other"], ["--allow", "net:a.example"]] {
        is_pending(scratch.call_with(&flags, "exec_command", request.clone()));
    }
    let mut other_environment = scratch.stockade(&[]);
    other_environment.env("EXTRA", "1");
    is_pending(call(other_environment, "exec_command", request.to_string().as_bytes()));
    scratch.shell("ln -sfn b here");
    is_pending(scratch.call("exec_command", request.clone()));
    scratch.shell("ln -sfn a here");
    scratch.call("exec_command", json!({"cmd": "export CARRIED=1", "context": "c"}));
    is_pending(scratch.call("exec_command", request.clone()));
    scratch.call("exec_command", json!({"cmd": "unset CARRIED OLDPWD", "context": "c"}));
    assert_fields(&scratch.call("exec_command", request), json!({"status": "completed", "approval_id": id}));
}

#[test]
fn callers_that_wait_for_one_approval_run_it_once() {
    let (scratch, request) = (Scratch::new(), asking(APPEND));
    let id = pend(&scratch, "exec_command", &request);
    let request = with(request, json!({"yield_time_ms": 3000}));
    let results: Vec<Value> = std::thread::scope(|scope| {
        let callers: Vec<_> =
            (0..12).map(|_| scope.spawn(|| scratch.call("exec_command", request.clone()))).collect();
        scratch.run(&["approve", &id]);
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });
    assert!(results.iter().any(|result| result["status"] == "completed"));
    assert!(
        results.iter().all(|result| result["job_id"] == 1 || result["status"] == "pending_approval"),
        "{results:?}"
    );
    assert_eq!(scratch.read("outside/runs"), "ran\n");
}

#[test]
fn a_crash_before_the_approval_is_marked_as_used_does_not_run_it_again() {
    let (scratch, request) = (Scratch::new(), asking(APPEND));
    scratch.run(&["approve", &pend(&scratch, "exec_command", &request)]);
    scratch.shell("cp -r ../state/workspaces/*/approvals ../kept");
    scratch.call("exec_command", request.clone());
    scratch.shell("cp ../kept/* ../state/workspaces/*/approvals");
    assert_fields(&scratch.call("exec_command", request), json!({"job_id": 1}));
    assert_eq!(scratch.read("outside/runs"), "ran\n");
}

#[test]
fn a_keyed_request_that_ran_needs_no_second_approval() {
    let (scratch, request) = (Scratch::new(), with(asking(APPEND), json!({"key": "k"})));
    approved(&scratch, &request, &[]);
    assert_fields(&scratch.call("exec_command", request), json!({"status": "completed", "job_id": 1}));
    assert_eq!(scratch.read("outside/runs"), "ran\n");
}

#[test]
fn a_denial_comes_back_with_its_reason_and_an_approval_expires() {
    let (scratch, request) = (Scratch::new(), asking(APPEND));
    let id = pend(&scratch, "exec_command", &request);
    scratch.run(&["deny", &id, "--reason", "keep it in the workspace"]);
    assert_refused(&scratch.call("exec_command", request.clone()), "denied", "keep it in the workspace");

    scratch.run(&["approve", &id]);
    scratch.shell(
        r#"sed -i 's/"expires_unix_ms":[0-9]*/"expires_unix_ms":1/' ../state/workspaces/*/approvals/*"#,
    );
    assert_ne!(pend(&scratch, "exec_command", &request), id);
    assert!(!scratch.path("outside/runs").exists());
}

#[test]
fn the_person_sees_all_of_it_escaped() {
    let scratch = Scratch::new();
    scratch.exec(APPEND);
    let script = format!("echo \u{1b}[2K\r\u{202e}\u{200b} {} END\n  risk │ routine", "x".repeat(10_000));
    pend(
        &scratch,
        "exec_command",
        &with(escalating(&script), json!({"env": ["A=b"], "justification": "why\u{7}"})),
    );
    let shown = (&scratch.run(&["approvals"]).stdout).text();
    let denial = format!("last denial   │ {}", scratch.permission("write", "outside"));
    let folder = scratch.path("workspace").display().to_string();
    for part in [
        r"echo \u{1b}[2K\r\u{202e}\u{200b} x",
        &"x".repeat(10_000),
        " │   risk │ routine",
        r"why\u{7}",
        "A=b",
        &denial,
        &folder,
        "elevated",
        "NO SANDBOX",
    ] {
        assert_contains(&shown, part);
    }
    assert!(!shown.contains(['\u{1b}', '\r', '\u{202e}']));
}

#[test]
fn a_request_that_cannot_be_granted_is_refused_without_asking() {
    let scratch = Scratch::new();
    let refusal = |flags: &[&str], request| scratch.call_with(flags, "exec_command", request);
    assert_refused(
        &refusal(&[], with(asking("true"), json!({"justification": " "}))),
        "invalid_argument",
        "justification",
    );
    assert_refused(
        &refusal(&[], with(asking("true"), json!({"permissions": ["all"]}))),
        "invalid_argument",
        "net:HOST",
    );
    assert_refused(&refusal(&["--mode", "read-only"], asking("true")), "not_permitted", "read-only");
    let elsewhere = json!({"cmd": "pwd", "workdir": "../outside"});
    assert_refused(
        &refusal(&[], elsewhere.clone()),
        "invalid_workdir",
        &scratch.permission("write", "outside"),
    );
    assert_contains(&approved(&scratch, &with(asking(""), elsewhere), &[])["stdout"], "/outside\n");
    scratch.configure("deny = ['write:../outside']");
    assert_refused(&refusal(&[], asking("true")), "not_permitted", "`deny` forbids");
}

#[test]
fn a_confined_command_cannot_approve() {
    let (scratch, request) = (Scratch::new(), with(asking(APPEND), json!({"yield_time_ms": 1})));
    let id = pend(&scratch, "exec_command", &request);
    fs::copy(binary(), scratch.path("workspace/stockade")).unwrap();
    assert_fields(&scratch.exec(&format!("./stockade approve {id}")), json!({"status": "failed"}));
    assert_refused(
        &scratch.call("exec_command", with(request.clone(), json!({"approval_id": id}))),
        "invalid_argument",
        "approval_id",
    );
    assert_eq!(pend(&scratch, "exec_command", &request), id);
}

#[test]
fn input_to_a_job_outside_the_sandbox_needs_approval_unless_that_was_covered() {
    let (scratch, request) = (Scratch::new(), with(escalating("cat"), json!({"background": true})));
    let job = approved(&scratch, &request, &[]);
    assert_fields(&job, json!({"escalated": true, "sandbox": {"mode": "full-access", "backend": "none"}}));
    let input = json!({"job_id": 1, "chars": "typed\n"});
    let id = pend(&scratch, "write_stdin", &input);
    assert_contains(&scratch.run(&["approve", &id]).stdout, "typed");
    assert_fields(&scratch.call("write_stdin", input.clone()), json!({"stdout": "typed\n"}));
    pend(&scratch, "write_stdin", &input);
    assert_fields(
        &scratch.call("stop_command", json!({"job_id": 1})),
        json!({"status": "canceled", "escalated": true}),
    );

    approved(&scratch, &request, &["--input"]);
    assert_fields(
        &scratch.call("write_stdin", json!({"job_id": 2, "chars": "a\n"})),
        json!({"stdout": "a\n"}),
    );
}

#[test]
fn always_saves_a_rule_for_that_command_alone_and_never_for_an_interpreter() {
    let (scratch, request) = (Scratch::new(), asking("touch ../outside/a"));
    approved(&scratch, &request, &["--always"]);
    assert_fields(
        &scratch.call("exec_command", request.clone()),
        json!({"status": "completed", "approval_id": null}),
    );
    pend(&scratch, "exec_command", &asking("touch ../outside/a ../outside/b"));
    assert_eq!(scratch.shell("ls -A"), "held\n");

    let refused =
        scratch.run(&["approve", "--always", &pend(&scratch, "exec_command", &asking("python3 x.py"))]);
    assert_contains(&refused.stderr, "interpreter");
    assert_contains(&scratch.run(&["rules"]).stdout, r#"1   ["touch", "../outside/a"] write:"#);
    scratch.run(&["rules", "--forget", "1"]);
    pend(&scratch, "exec_command", &request);
}

#[test]
fn run_asks_on_its_terminal_and_without_one_leaves_it_pending() {
    let scratch = Scratch::new();
    scratch.configure("[[rules]]\nprefix = ['touch']\ndecision = 'ask'");
    let unattended = scratch.run(&["run", "--", "touch", "never"]);
    assert_eq!(unattended.status.code(), Some(126));
    assert_contains(&unattended.stderr, "stockade approve");

    let tmux = Tmux::start(&scratch);
    for (answer, code) in [("n", 126), ("y", 0)] {
        tmux.enter(&format!("clear; $STOCKADE run -- touch {answer}; echo code=$?"));
        tmux.await_text(&format!("│ touch {answer}"));
        tmux.await_text("Run it?");
        tmux.enter(answer);
        tmux.await_text(&format!("code={code}"));
    }
    assert_eq!(scratch.shell("ls"), "held\ny\n");
}

#[test]
fn a_library_user_decides_in_a_callback() {
    let scratch = Scratch::new();
    let builder = Stockade::builder().workspace(scratch.path("workspace")).state_dir(scratch.path("state"));
    let stockade = builder.program(binary()).on_approval(|approval| match &*approval.command {
        "echo yes" => Some(Answer::Approve),
        "echo no" => Some(Answer::Deny("not today".into())),
        _ => None,
    });
    let stockade = stockade.build().unwrap();
    let run = |script| stockade.exec_command(ExecCommand::script(script).escalated("to test"));
    assert_eq!(run("echo yes").unwrap().stdout, "yes\n");
    assert_eq!(run("echo no").unwrap_err().code, ErrorCode::Denied);
    assert_eq!(run("echo later").unwrap().status, Status::PendingApproval);
}

#[test]
fn the_audit_log_has_requests_deciders_and_outcomes_and_stays_within_its_share() {
    let scratch = Scratch::new();
    let id = approved(&scratch, &asking("exit 3"), &[])["approval_id"].take();
    let log = (&scratch.run(&["audit"]).stdout).text();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let expected = [
        json!({"event": "request", "decision": "ask", "command": "exit 3", "justification": "to keep a log"}),
        json!({"event": "decision", "approved": true, "decider": "command line"}),
        json!({"event": "request", "decision": "allow", "job_id": 1}),
        json!({"event": "outcome", "job_id": 1, "status": "failed", "exit_code": 3}),
    ];
    assert_eq!(lines.len(), expected.len(), "{log}");
    lines
        .iter()
        .zip(expected)
        .for_each(|(line, fields)| assert_fields(line, with(fields, json!({"approval_id": id}))));

    scratch.configure("[limits]\nstate = '64KiB'");
    (0..20).for_each(|_| drop(scratch.exec("true")));
    let sizes = ["audit.jsonl", "audit.1.jsonl"].map(|name| scratch.read(&format!("state/{name}")).len());
    assert!(sizes.iter().sum::<usize>() <= 4096, "{sizes:?}");
}
