//! A step's tools, jobs and limits.

use std::process::Stdio;

use rustix::process::{Pid, Signal};
use serde_json::json;
use stockade::flow::{Api, Step, StepStatus};

use super::model::*;
use super::*;

#[test]
fn a_call_outside_the_step_is_refused_with_a_way_forward() {
    let scratch = Scratch::new();
    let theirs = scratch.start("echo; sleep 600");
    let calls = exec("touch ran")
        .call("write_file", json!("{broken"))
        .call("stop_command", json!({"job_id": theirs}));
    let model =
        Model::replying(vec![calls.call("write_file", json!({"path": "a", "content": ""})), say("ok")]);
    run_step(&scratch, &model, "anthropic", "tools = ['write_file', 'stop_command']\nmode = 'read-only'");
    let causes = [
        "Use one of: write_file, stop_command",
        "not a JSON object",
        "not one that this step started",
        "read-only",
    ];
    assert_eq!(
        model.requests()[1]
            .results()
            .iter()
            .zip(causes)
            .filter(|(result, cause)| result.contains(cause))
            .count(),
        4
    );
    assert_eq!(scratch.shell("ls; $STOCKADE ps | grep -c running"), "held\n1\n");
}

#[test]
fn approvals_and_undo_apply() {
    let scratch = Scratch::new();
    let asking = say("").call(
        "exec_command",
        json!({"cmd": "touch made", "permissions": ["port:45871"], "justification": "x"}),
    );
    let model = Model::replying(vec![asking.call("exec_command", json!({"cmd": "rm held"})), say("ok")]);
    run_step(&scratch, &model, "openai", "tools = ['exec_command']");
    assert_contains(&model.requests()[1].results()[0], "pending_approval");
    assert_eq!(
        scratch.shell("$STOCKADE approvals | grep -c 'touch made'; $STOCKADE undo >&2; ls"),
        "1\nheld\n"
    );
}

#[test]
fn jobs_end_with_their_step_however_it_ends() {
    let script = format!("{HOLD} echo held; sleep 600");
    let background =
        say("").call("exec_command", json!({"cmd": script, "background": true, "wait_for": "held"}));
    for (replies, settings, cause) in [
        (vec![background.clone(), say("ok")], "", ""),
        (vec![background, exec("touch late")], "max_turns = 2", "max_turns (2)"),
        (
            vec![exec(&script).call("exec_command", json!({"cmd": "touch late"}))],
            "timeout = '2s'",
            "timed out",
        ),
    ] {
        let scratch = Scratch::new();
        let step = run_step(
            &scratch,
            &Model::replying(replies),
            "openai",
            &format!("tools = ['exec_command']\n{settings}"),
        );
        assert_eq!(step["error"].is_null(), cause.is_empty());
        assert_contains(&step["error"], cause);
        assert!(!scratch.is_held() && !scratch.path("workspace/late").exists());
    }
}

#[test]
fn ctrl_c_ends_a_silent_model_and_a_running_tool_and_both_count() {
    let scratch = Scratch::new();
    scratch.gate("begun");
    let (asked, heard) = std::sync::mpsc::channel();
    let model = Model::start(move |request, _| match &*request.prompt() {
        "wait" => asked.send(()).map(|()| say("").ending(End::Silent)).unwrap(),
        _ => exec(&format!("{HOLD} echo >begun; sleep 600")),
    });
    let steps = "[[steps]]\nname = 'a'\nprompt = 'wait'\n[[steps]]\nname = 'b'\nprompt = 'work'\ntools = ['exec_command']";
    write_flow(&scratch, &model, "anthropic", "budget_usd = 1", steps);
    let flow = flow_command(&scratch, &[]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    scratch.read("workspace/begun");
    heard.recv().unwrap();
    rustix::process::kill_process(Pid::from_child(&flow), Signal::INT).unwrap();
    let output = flow.wait_with_output().unwrap();
    assert_eq!((output.status.code(), scratch.is_held()), (Some(130), false));
    for step in serde_json::from_slice::<Value>(&output.stdout).unwrap()["steps"].as_array().unwrap() {
        assert_failed(step, "interrupted");
        assert!(step["cost_usd"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn a_granted_server_runs_confined_and_no_other_step_sees_it() {
    let scratch = Scratch::new();
    scratch.write(
        "workspace/server.py",
        r#"import fcntl, json, os, sys
held = open("held"); fcntl.flock(held, fcntl.LOCK_EX)
for message in map(json.loads, sys.stdin):
    if "id" in message:
        said = f"{message.get('params', {}).get('arguments')} {os.access('../outside', os.W_OK)} {os.getenv('LLM')}"
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "0"}},
            "tools/list": {"tools": [{"name": "look.up", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": said}]},
        }[message["method"]]}), flush=True)
"#,
    );
    let model = Model::start(|request, _| match request.turn() {
        0 => say("").call("docs__look_up", json!({"q": 1})),
        _ => say(&request.results()[0]),
    });
    let rest =
        "[mcp]\ndocs.command = ['python3', 'server.py']\nbroken.command = ['sh', '-c', 'echo oops >&2']
        [[steps]]\nname = 'a'\nprompt = 'Go.'\nmcp = ['docs']\n[[steps]]\nname = 'b'\nprompt = 'Go.'
        [[steps]]\nname = 'c'\nprompt = 'Go.'\nmcp = ['broken']";
    write_flow(&scratch, &model, "openai", "budget_usd = 1", rest);
    let steps = report(flow_command(&scratch, &[]))["steps"].take();
    assert_fields(&steps[0], json!({"conclusion": "{'q': 1} False None"}));
    assert_contains(&steps[1]["conclusion"], "not a tool of this step");
    assert_failed(&steps[2], "oops");
    assert!(!scratch.is_held());
}

#[test]
fn agent_runs_one_step_from_the_command_line_a_terminal_and_the_library() {
    let scratch = Scratch::new();
    let model = Model::start(
        |request, _| if request.turn() == 0 { exec("echo 42") } else { say("It is \x1b[2J42.") },
    );
    let agent = format!("$STOCKADE agent --model m --base-url {}/v1/ --verify 'contains: 42' Go", model.url);
    assert_eq!(scratch.shell(&agent), "It is \x1b[2J42.\n");
    let shown =
        scratch.shell(&format!(r#"TERM=xterm script -qec "stty cols 100 rows 24; {agent}" /dev/null"#));
    for part in ["[agent] exec_command echo 42", "$0.0009 of $2", r"It is \u{1b}[2J42."] {
        assert_contains(&shown, part);
    }
    assert_contains(
        &scratch.run(&["agent", "--model", "m", "--base-url", &model.url, "--key-env", "UNSET", "Go"]).stderr,
        "Set UNSET",
    );

    let mut spec = stockade::flow::Model::new(Api::OpenAi, "m");
    spec.base_url = Some(model.url.clone());
    let mut step = Step::new("one", "Go");
    step.tools = vec!["exec_command".into()];
    let report = crate::library::open(&scratch).agent(spec, step, 5.0).unwrap();
    assert_eq!((report.status, report.cost_usd), (StepStatus::Completed, 0.0018));
}
