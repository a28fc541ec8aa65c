//! The backend for machines that forbid user namespaces.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::*;

/// Calls a tool where user namespaces have really been taken away.
fn without_namespaces(scratch: &Scratch, tool: &str, arguments: Value) -> Value {
    let mut command = scratch.command("unshare");
    command.args([
        "-Ur",
        "sh",
        "-c",
        r#"echo 0 >/proc/sys/user/max_user_namespaces; exec "$STOCKADE" "$@""#,
        "sh",
    ]);
    call(command, tool, arguments.to_string().as_bytes())
}

fn exec(scratch: &Scratch, script: &str) -> Value {
    without_namespaces(scratch, "exec_command", json!({"cmd": script}))
}

#[test]
fn ordinary_work_goes_on_and_the_host_is_still_kept_safe() {
    let scratch = Scratch::new();
    scratch.write("outside/file", "kept");
    let result = exec(
        &scratch,
        "echo x >$(mktemp) && git init -q && git add -A && python3 -c 'import asyncio; asyncio.run(asyncio.sleep(0))' && cat ../outside/file",
    );
    assert_fields(
        &result,
        json!({"stdout": "kept", "sandbox": {"mode": "workspace", "backend": "landlock"}}),
    );

    let host = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{}", host.local_addr().unwrap().port());
    let read_record = format!("cat {}/record.json", scratch.job_folder(1).display());
    let read_our_environment = format!("cat /proc/{}/environ", std::process::id());
    for attempt in [
        "echo x >../outside/file",
        "rm ../outside/file",
        "touch ../outside/new",
        &connect,
        &read_record,
        &read_our_environment,
    ] {
        assert_fields(&exec(&scratch, attempt), json!({"status": "failed", "stdout": null}));
    }
    assert_eq!(scratch.shell("cat ../outside/*"), "kept");
}

#[test]
fn status_lists_the_gaps_and_the_fix() {
    let status = without_namespaces(&Scratch::new(), "sandbox_status", json!({}));
    assert_eq!(status["backend"], "landlock");
    for expected in ["AppArmor", "userns,", "git: hooks", "metadata"] {
        assert_contains(&status["not_enforced"].to_string(), expected);
    }
}

#[test]
fn a_policy_that_it_cannot_honour_is_refused() {
    let scratch = Scratch::new();
    for policy in [
        "allow = ['net:a.example']",
        "allow = ['port:3000']",
        "deny = ['read:held']",
        "deny = ['write:held']",
    ] {
        scratch.configure(policy);
        assert_refused(&exec(&scratch, "touch ran"), "sandbox_unavailable", "the Landlock backend cannot");
    }
    assert!(!scratch.path("workspace/ran").exists());
}

#[test]
fn timeouts_terminals_and_contexts_work() {
    let scratch = Scratch::new();
    scratch.configure("[limits]\ngrace = '100ms'");
    let call = |arguments| without_namespaces(&scratch, "exec_command", arguments);
    let stubborn = format!(r#"{HOLD}setsid sh -c 'trap "" TERM; echo partial; sleep 600' & wait"#);
    assert_fields(
        &call(json!({"cmd": stubborn, "timeout_ms": 1000})),
        json!({"status": "timed_out", "stdout": "partial\n"}),
    );
    assert!(!scratch.is_held());

    assert_fields(
        &call(json!({"cmd": "echo hi >/dev/stdout; read </dev/tty", "tty": true})),
        json!({"stdout": "hi\n", "waiting_for_input": true}),
    );
    assert_fields(
        &call(json!({"cmd": "export A=1; (exit 4) | cat", "context": "c"})),
        json!({"pipeline": [4, 0]}),
    );
    assert_eq!(call(json!({"cmd": "echo $A", "context": "c"}))["stdout"], "1\n");
}
