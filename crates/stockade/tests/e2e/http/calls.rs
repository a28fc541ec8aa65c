//! Sessions, lost connections, shutting down, and what the server says of itself.

use rustix::process::{Pid, Signal, kill_process};

use super::*;

#[test]
fn a_header_picks_the_session() {
    let scratch = Scratch::new();
    let server = Served::start(&scratch, &["--session", "usual"]);
    assert_fields(
        &server.call_with(&["stockade-session: one"], "exec_command", json!({"cmd": "touch /tmp/mine"})),
        json!({"status": "completed", "job_id": 1}),
    );
    assert_fields(
        &server.call("exec_command", json!({"cmd": "ls /tmp"})),
        json!({"status": "completed", "job_id": 1, "stdout": null}),
    );
    assert_contains(&scratch.run(&["--session", "one", "ps"]).stdout, "touch /tmp/mine");
    assert_contains(&scratch.run(&["--session", "usual", "ps"]).stdout, "ls /tmp");
    for bad in ["Stockade-Session: ../one", "Stockade-Session: "] {
        assert_contains(
            &server.request(&[bad], "tools/list", json!({})).json()["error"]["message"],
            "not a session name",
        );
    }
}

#[test]
fn a_dropped_forks_name_does_not_come_to_mean_the_hosts_files() {
    let scratch = Scratch::new();
    let (server, header) = (Served::start(&scratch, &[]), ["Stockade-Session: one"]);
    for _ in 0..2 {
        scratch.fork("default", "one");
        assert_fields(
            &server.call_with(&header, "exec_command", json!({"cmd": "touch new"}))["changes"],
            json!({"added": ["new"]}),
        );
        scratch.json(&["drop", "--force", "one"]);
        assert_contains(
            &server.request(&header, "tools/list", json!({})).json()["error"]["message"],
            "has been dropped",
        );
    }
    assert!(!scratch.path("workspace/new").exists());
}

#[test]
fn a_dropped_connection_loses_neither_the_job_nor_its_output() {
    for meta in [json!({}), modern_meta(json!({}))] {
        let scratch = Scratch::new();
        scratch.gate("gate");
        let server = Served::start(&scratch, &[]);
        drop(server.begin(&[], "touch made; echo begun; read <gate; echo fin; exit 7", meta));
        // The call is counted once the server has given it up.
        await_some("the call to be counted", || {
            server.send("GET /metrics", &[AGENT], "").whole().find(r#"status="running"} 1"#)
        });
        scratch.open_gate("gate");
        let result = server.call("write_stdin", json!({"job_id": 1}));
        assert_fields(&result, json!({"exit_code": 7, "stdout": "begun\nfin\n"}));
        assert_contains(&result["text"], "was not delivered: change 1.");
    }
}

#[test]
fn a_cancellation_stops_only_its_own_clients_job() {
    let scratch = Scratch::new();
    let server = Served::start(&scratch, &[]);
    let clients = ["Mcp-Session-Id: a", "Mcp-Session-Id: b"];
    let [first, _second] = clients.map(|client| server.begin(&[client], "echo begun; sleep 600", json!({})));
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(server.status("POST /mcp", &[AGENT, clients[0]], &cancel.to_string()), 202);
    assert_fields(&first.result(), json!({"status": "canceled"}));
    assert_fields(&server.call("read_output", json!({"job_id": 2})), json!({"status": "running"}));
}

#[test]
fn shutting_down_answers_waiting_calls_and_leaves_their_jobs() {
    let scratch = Scratch::new();
    scratch.gate("gate");
    let mut server = Served::start(&scratch, &[]);
    let waiting = server.begin(&[], "echo begun; read <gate; exit 7", json!({}));
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    assert_fields(&waiting.result(), json!({"status": "running", "job_id": 1}));
    assert!(await_some("the server to exit", || server.process.try_wait().unwrap()).success());
    scratch.open_gate("gate");
    assert_eq!(scratch.run(&["wait", "1"]).status.code(), Some(7));
}

#[test]
fn health_and_metrics_tell_how_things_stand() {
    let scratch = Scratch::new();
    let server = Served::start(&scratch, &[]);
    assert_fields(&server.call("exec_command", json!({"cmd": "false"})), json!({"exit_code": 1}));
    assert_fields(
        &server.call("exec_command", json!({"cmd": "sleep 600", "background": true})),
        json!({"status": "running"}),
    );
    let unknown = server.request(&[], "tools/call", json!({"name": "made_up"})).json();
    assert_contains(&unknown["error"]["message"], "There is no tool `made_up`");
    assert_eq!(server.status("GET /metrics", &[], ""), 401);
    let metrics = server.send("GET /metrics", &[AGENT], "").whole();
    for line in [
        r#"stockade_tool_calls_total{tool="exec_command",status="failed"} 1"#,
        r#"stockade_tool_call_seconds_count{tool="exec_command"} 2"#,
        r#"stockade_http_responses_total{code="401"} 1"#,
        "stockade_live_jobs 1",
    ] {
        assert_contains(&metrics, &format!("\n{line}\n"));
    }
    assert!(!metrics.contains("made_up"));

    assert_eq!(server.send("GET /health", &[], "").json(), json!({"status": "ok"}));
    scratch.configure("mode = 7");
    assert_eq!(server.status("GET /health", &[], ""), 503);
}

#[test]
fn the_console_masks_secrets_and_leaves_output_for_the_model() {
    let scratch = Scratch::new();
    scratch.gate("gate");
    let mut command = serve_command(&scratch, &["--allow", "secret:KEY"]);
    command.env("KEY", "very-secret-value");
    let server = Served::spawn(command);
    let written = server.call("exec_command", json!({"cmd": "echo $KEY >$KEY # very-secret-value"}));
    assert_fields(&written, json!({"status": "completed", "change_id": 1}));
    let script = "read <gate; echo begun $KEY; cat";
    assert_fields(
        &server.call("exec_command", json!({"cmd": script, "background": true})),
        json!({"status": "running", "job_id": 2}),
    );
    scratch.open_gate("gate");
    for path in [
        "sessions/default/jobs",
        "sessions/default/changes/1",
        "sessions/default/changes",
        "sessions/default/jobs/2/log",
    ] {
        await_some(&format!("the secret's marker in {path}"), || {
            let reply = server.send(&format!("GET /api/{path}"), &[PERSON], "").whole();
            assert!(reply.starts_with("HTTP/1.0 200 ") && !reply.contains("very-secret"), "{reply}");
            reply.find("[secret:KEY]")
        });
    }
    assert_fields(
        &server.call("write_stdin", json!({"job_id": 2, "eof": true})),
        json!({"status": "completed", "stdout": "begun [secret:KEY]\n"}),
    );
}

#[test]
fn a_cancellation_counts_just_after_the_connection_has_closed() {
    let scratch = Scratch::new();
    let server = Served::start(&scratch, &[]);
    drop(server.begin(&["Mcp-Session-Id: a"], "echo begun; sleep 600", json!({})));
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(server.status("POST /mcp", &[AGENT, "Mcp-Session-Id: a"], &cancel.to_string()), 202);
    assert_fields(&server.call("write_stdin", json!({"job_id": 1})), json!({"status": "canceled"}));
}

#[test]
fn a_bare_undo_is_the_clients_own_and_is_refused_if_the_client_cannot_be_told() {
    let scratch = Scratch::new();
    let served = Served::start(&scratch, &[]);
    let clients = ["Mcp-Session-Id: first", "Mcp-Session-Id: second"];
    for (client, path) in clients.iter().zip(["a", "b"]) {
        let written = served.call_with(&[client], "write_file", json!({"path": path, "content": ""}));
        assert_fields(&written["changes"], json!({"added": [path]}));
    }
    assert_refused(&served.call("undo_changes", json!({})), "conflict", "is known to be yours");
    // It is on the record, and so outlasts the server.
    drop(served);
    let served = Served::start(&scratch, &[]);
    assert_fields(
        &served.call_with(&clients[..1], "undo_changes", json!({}))["changes"],
        json!({"deleted": ["a"]}),
    );

    let on_one_connection = |header: &str| {
        let call = |tool: &str, arguments: Value| {
            let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}});
            let headers =
                "-H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream'";
            format!("-s -m 60 -H '{AGENT}' -H '{header}' {headers} -d '{body}' http://{}/mcp", served.address)
        };
        let (write, undo) =
            (call("write_file", json!({"path": "c", "content": ""})), call("undo_changes", json!({})));
        scratch.shell(&format!("curl {write} --next {undo}"))
    };
    assert_contains(&on_one_connection("X-Plain: 1"), "Undid change 4");
    assert_contains(&on_one_connection("X-Forwarded-For: 192.0.2.1"), "is known to be yours");
}
