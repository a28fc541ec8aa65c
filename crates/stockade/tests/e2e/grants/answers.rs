//! Saved grants and the requests that wait.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use stockade::{Answer, ExecCommand, GrantScope, Status, Stockade};

use super::*;

fn asking(script: &str, permissions: &[&str]) -> Value {
    json!({"cmd": script, "permissions": permissions, "justification": "it needs them", "yield_time_ms": 1})
}

#[track_caller]
fn pend(scratch: &Scratch, session: &str, request: &Value) -> String {
    let result = scratch.call_with(&["--session", session], "exec_command", request.clone());
    assert_fields(&result, json!({"status": "pending_approval"}));
    (&result["approval_id"]).text()
}

fn decision(scratch: &Scratch, permission: &str) -> String {
    (&verb(scratch, &["check", "--permission", permission, "-c", "true"])["decision"]).text()
}

fn waiting(scratch: &Scratch) -> Vec<Value> {
    verb(scratch, &["approvals"])["approvals"].as_array().unwrap().clone()
}

fn run_to_end(scratch: &Scratch, request: &Value) -> Value {
    let mut request = request.clone();
    request["yield_time_ms"] = 120_000.into();
    scratch.call("exec_command", request)
}

#[test]
fn one_approval_for_the_workspace_covers_later_commands_that_ask_for_the_same() {
    let scratch = Scratch::new();
    let hosts = ["net:index.test", "net:files.test"];
    let id = pend(&scratch, "default", &asking("echo sync", &hosts));
    assert_eq!(names(&verb(&scratch, &["approve", &id, "--for", "workspace"])["saved"]), hosts);
    for script in ["echo sync", "echo add"] {
        assert_fields(&run_to_end(&scratch, &asking(script, &hosts)), json!({"status": "completed"}));
    }
    assert_eq!(scratch.shell("$STOCKADE audit | jq -j 'select(.event == \"grant_saved\").approval_id'"), id);
    // The approval was used up with the first of them.
    allow(&scratch, &["--forget", hosts[0], hosts[1]]);
    assert_ne!(pend(&scratch, "default", &asking("echo sync", &hosts)), id);
}

#[test]
fn an_approval_for_the_session_is_for_the_one_that_asked() {
    let scratch = Scratch::new();
    let id = pend(&scratch, "agent", &asking(TOUCH, &["write:../outside"]));
    assert!(scratch.run(&["approve", &id, "--for", "session"]).status.success());
    assert_eq!(["agent", "default"].map(|session| can_write_in(&scratch, session)), [true, false]);
}

#[test]
fn a_wider_grant_covers_a_request_but_not_what_must_be_named() {
    let scratch = Scratch::new();
    scratch.write("home/.ssh/id_ed25519", "decoy");
    scratch.shell("git init -q");
    allow(&scratch, &["net:*.a.test", "write:../outside", "read:~", "write:."]);
    for covered in ["net:x.a.test", "net:x.a.test:443", "write:../outside/new/below", "read:../outside/a"] {
        assert_eq!(decision(&scratch, covered), "allow", "{covered}");
    }
    for other in
        ["net:a.test", "net:x.a.test:22", "write:~/data", "read:~/.ssh/id_ed25519", "write:.git/hooks"]
    {
        assert_eq!(decision(&scratch, other), "ask", "{other}");
    }
}

#[test]
fn a_new_grant_answers_the_requests_that_it_covers_and_leaves_the_others_as_they_were() {
    let scratch = Scratch::new();
    scratch.configure("[[rules]]\nprefix = ['mkdir']\ndecision = 'ask'");
    let mut covered = asking(TOUCH, &["write:../outside/below/", "write:../outside"]);
    covered["yield_time_ms"] = 120_000.into();
    let refused = asking("true", &["write:../outside"]);
    let others = [
        asking("mkdir ../outside/made", &["write:../outside"]),
        asking("true", &["write:../outside", "net:a.test"]),
        asking("true", &["net:b.test"]),
    ];
    pend(&scratch, "default", &covered);
    scratch.run(&["deny", &pend(&scratch, "default", &refused)]);
    let ids = others.each_ref().map(|request| pend(&scratch, "default", request));
    let call = scratch
        .stockade(&["call", "exec_command", &covered.to_string()])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    await_found("the call's watch on the questions", || {
        let mut descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", call.id())).ok()?.flatten();
        descriptors
            .find(|each| std::fs::read_to_string(each.path()).is_ok_and(|info| info.contains("inotify wd")))
    });

    allow(&scratch, &["write:../outside"]);
    assert_eq!(waiting(&scratch).len(), ids.len());
    let result = serde_json::from_slice(&call.wait_with_output().unwrap().stdout).unwrap();
    assert_fields(&result, json!({"status": "completed", "approval_id": null}));
    assert_refused(&scratch.call("exec_command", refused), "denied", "The user denied this");
    for (request, id) in others.iter().zip(ids) {
        assert!(scratch.run(&["approve", &id]).status.success());
        assert_fields(&run_to_end(&scratch, request), json!({"status": "completed", "approval_id": id}));
    }
}

#[test]
fn saving_a_secret_leaves_an_approval_in_force() {
    let scratch = Scratch::new();
    let request = json!({"cmd": "echo $API_TOKEN", "permissions": ["net:a.test"], "justification": "why"});
    let attempt = || {
        let mut stockade = scratch.stockade(&[]);
        stockade.env("API_TOKEN", "decoy-9f8e7d6c");
        call(stockade, "exec_command", request.to_string().as_bytes())
    };
    let id = (&attempt()["approval_id"]).text();
    scratch.run(&["approve", &id]);
    allow(&scratch, &["secret:API_TOKEN"]);
    assert_fields(&attempt(), json!({"approval_id": id, "stdout": "[secret:API_TOKEN]\n"}));
}

#[test]
fn an_approval_does_not_stand_in_for_a_grant_that_was_forgotten() {
    let scratch = Scratch::new();
    allow(&scratch, &["write:../outside"]);
    let request = asking(TOUCH, &["write:../outside", "net:a.test"]);
    let id = pend(&scratch, "default", &request);
    scratch.run(&["approve", &id]);
    allow(&scratch, &["--forget", "write:../outside"]);
    assert_ne!(pend(&scratch, "default", &request), id);
    assert_eq!(waiting(&scratch)[0]["permissions"].as_array().unwrap().len(), 2);
}

#[test]
fn a_request_with_no_permissions_to_save_says_so_and_keeps_waiting() {
    let scratch = Scratch::new();
    scratch.configure("[[rules]]\nprefix = ['mkdir']\ndecision = 'ask'\npermissions = ['net:a.test']");
    let outside = json!({"cmd": "true", "sandbox_permissions": "require_escalated", "justification": "why"});
    for (request, cause) in
        [(outside, "outside the sandbox"), (json!({"cmd": "mkdir a"}), "asks for no permission")]
    {
        let id = pend(&scratch, "default", &request);
        assert_refused(&verb(&scratch, &["approve", &id, "--for", "workspace"]), "not_permitted", cause);
    }
    assert_eq!((waiting(&scratch).len(), saved(&scratch).len()), (2, 0));
}

#[test]
fn a_wide_request_is_marked_wherever_it_is_shown() {
    let scratch = Scratch::new();
    let request = asking("true", &["net:a.test", "write:~", "net:*"]);
    assert_contains(&scratch.call("exec_command", request)["text"], "(WIDE: the whole home folder)");
    assert_eq!(waiting(&scratch)[0]["wide"], json!([scratch.permission("write", "home"), "net:*"]));
    assert_contains(&scratch.run(&["approvals"]).stdout, "gets (WIDE)   │ net:*");

    let mut server = Server::spawn(scratch.stockade(&["mcp", "--structured"]), json!({"elicitation": {}}));
    let arguments = json!({"cmd": "true", "permissions": ["net:b.test", "net:*:22"], "justification": "why"});
    let id = server.send("tools/call", json!({"name": "exec_command", "arguments": arguments}));
    let reply = json!({"action": "accept", "content": {"approve": true, "workspace": true}});
    let form = server.answer("elicitation/create", reply);
    assert!((&form["message"]).text().starts_with("Gets WIDE access: net:*:22 and more."), "{form}");
    let result = server.receive_where(|message| message["id"] == id);
    assert_fields(&result["result"]["structuredContent"], json!({"status": "completed"}));
    assert_eq!(saved(&scratch), ["net:b.test", "net:*:22"]);
}

#[test]
fn the_console_marks_a_wide_request_and_can_save_it() {
    let scratch = Scratch::new();
    let id = pend(&scratch, "default", &asking("true", &["read:~"]));
    let mut serve = scratch.stockade(&["serve", "--json", "--listen", "0"]);
    serve.env("STOCKADE_CONSOLE_TOKEN", "the-token-of-the-person").stdout(Stdio::piped());
    let (mut server, mut line) = (serve.spawn().unwrap(), String::new());
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let api = (&serde_json::from_str::<Value>(&line).unwrap()["mcp"]).text().replace("/mcp", "/api");
    let curl =
        "curl -s -H 'Authorization: Bearer the-token-of-the-person' -H 'Content-Type: application/json'";
    let overview = scratch.shell(&format!("{curl} {api}/overview"));
    scratch.shell(&format!(r#"{curl} -d '{{"approve_for": "workspace"}}' {api}/approvals/{id}"#));
    server.kill().and_then(|()| server.wait()).unwrap();
    let overview: Value = serde_json::from_str(&overview).unwrap();
    assert_fields(
        &overview["approvals"][0],
        json!({"alarms": ["wide access"], "grants": scratch.permission("read", "home")}),
    );
    assert_eq!(saved(&scratch), [scratch.permission("read", "home")]);
}

#[test]
fn the_librarys_callback_can_save_what_it_approves() {
    let scratch = Scratch::new();
    let builder = Stockade::builder().workspace(scratch.path("workspace")).state_dir(scratch.state());
    let builder = builder.session("default").program(binary());
    let stockade = builder.on_approval(|_| Some(Answer::ApproveFor(GrantScope::Workspace))).build().unwrap();
    let mut command = ExecCommand::script(TOUCH);
    (command.permissions, command.justification) = (vec!["write:../outside".into()], Some("why".into()));
    assert_eq!(stockade.exec_command(command).unwrap().status, Status::Completed);
    assert!(can_write_in(&scratch, "other"));
}
