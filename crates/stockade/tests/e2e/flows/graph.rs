//! Flows: their order, their data and files, their faults, and resuming them.

use std::process::Stdio;
use std::sync::{Arc, Barrier};

use serde_json::json;

use super::model::*;
use super::*;

#[test]
fn items_fan_out_as_text_and_a_failure_skips_only_its_dependants() {
    let scratch = Scratch::new();
    let items = json!(["a", "$(touch pwned); '\"`touch pwned`", "{{item}}", "bad"]);
    let (list, pairs) = (items.to_string(), Arc::new(Barrier::new(2)));
    let model = Model::start(move |request, _| match request.prompt().split_once("Fix ") {
        Some((_, item)) => (pairs.wait(), say(item)).1,
        None if request.prompt().starts_with("List") => say(&list),
        None => say(&request.prompt()),
    });
    let steps = r#"[[steps]]
        name = 'list'
        prompt = 'List'
        output = 'json'
        [[steps]]
        name = 'fix'
        each = 'list'
        prompt = 'Fix {{item}}'
        verify = ['run: echo {{item}} >>log; test "$STOCKADE_ITEM" != bad', 'matches: ^{{item}}$']
        [[steps]]
        name = 'after'
        needs = ['fix']
        prompt = 'Never'
        [[steps]]
        name = 'beside'
        needs = ['list']
        prompt = 'Echo'"#;
    write_flow(&scratch, &model, "openai", "budget_usd = 1\nparallel = 2", steps);
    let steps = report(flow_command(&scratch, &[]))["steps"].take();
    assert_failed(&steps[1], "1 of 4 items did not complete. fix[3]");
    assert_eq!((&steps[1]["data"], &steps[2]["status"]), (&items, &json!("skipped")));
    assert_contains(&steps[3]["conclusion"], &items.to_string());
    assert_eq!(scratch.shell("ls; grep -c pwned log"), "held\nlog\n1\n");
    let mut running = 0;
    for line in trace(&scratch) {
        running += i32::from(line["event"] == "step_started") - i32::from(line["event"] == "step_ended");
        assert!(running <= 2);
    }
}

#[test]
fn storage_is_pulled_and_each_steps_files_carry_its_name() {
    let scratch = Scratch::new();
    scratch.shell("echo input | $STOCKADE store put - in");
    let model = Model::start(
        |request, _| if request.turn() == 0 { exec(&request.prompt()[..23]) } else { say("ok") },
    );
    let step = |name: &str, more| {
        format!(
            "[[steps]]\nname = '{name}'\nprompt = 'cp storage/in storage/{name}'\ntools = ['exec_command']\n{more}\n"
        )
    };
    write_flow(&scratch, &model, "openai", "budget_usd = 1", &(step("a", "") + &step("b", "needs = ['a']")));
    let run = report(flow_command(&scratch, &[]))["run"].take();
    let files =
        serde_json::from_slice::<Value>(&scratch.run(&["store", "ls", "--json"]).stdout).unwrap()["files"]
            .take();
    assert_fields(&files[0], json!({"size": 6, "provenance": {"run": run, "step": "a"}}));
    assert_fields(&files[1], json!({"size": 6, "provenance": {"run": run, "step": "b"}}));
}

#[test]
fn a_step_fails_if_any_of_its_files_is_not_stored() {
    let scratch = Scratch::new();
    scratch.configure("store.max_file = 8");
    scratch.shell("mkdir storage; seq 9 | tee storage/a{1..12}");
    let model = Model::replying(vec![exec("touch storage/b{1..60}; seq 9 >storage/last"), say("ok")]);
    let step = run_step(&scratch, &model, "openai", "tools = ['exec_command']");
    assert_failed(&step, "last was not stored");
    assert_eq!(step["notes"].as_array().unwrap().len(), 10);
}

#[test]
fn a_resume_does_not_pass_over_a_trace_that_it_cannot_read() {
    let (scratch, model) = (Scratch::new(), Model::start(|_, _| say("ok")));
    run_step(&scratch, &model, "openai", "");
    let run = (&trace(&scratch)[0]["run"]).text();
    scratch.shell("cd ../state/workspaces/*/runs; echo damaged >9.jsonl");
    assert_refused(&report(flow_command(&scratch, &["--resume"])), "state_unavailable", "9.jsonl");
    assert_fields(
        &report(flow_command(&scratch, &["--resume", "--run", &run])),
        json!({"status": "completed"}),
    );
}

#[test]
fn a_killed_run_resumes_with_no_step_repeated_and_no_spend_forgotten() {
    let scratch = Scratch::new();
    let (asked, heard) = std::sync::mpsc::channel();
    let model = Model::start(move |request, number| match number {
        0 => say("first"),
        1 => say("").call(
            "exec_command",
            json!({"cmd": format!("{HOLD} echo held; sleep 600"), "background": true, "wait_for": "held"}),
        ),
        2 => asked.send(()).map(|()| say("").ending(End::Silent)).unwrap(),
        _ => say(&request.prompt()),
    });
    let steps = "[[steps]]\nname = 'a'\nprompt = 'A'\n[[steps]]\nname = 'b'\nprompt = 'B'\nneeds = ['a']\ntools = ['exec_command']";
    write_flow(&scratch, &model, "openai", "budget_usd = 1", steps);
    assert_refused(&report(flow_command(&scratch, &["--resume"])), "not_found", "no such run");
    let mut flow = flow_command(&scratch, &[]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    heard.recv().unwrap();
    assert_refused(&report(flow_command(&scratch, &["--resume"])), "conflict", "still going");
    flow.kill().and_then(|()| flow.wait()).unwrap();
    let reserved = trace(&scratch).last().unwrap()["reserved_usd"].as_f64().unwrap();
    scratch.shell(r#"printf '{"torn' >>"$(echo ../state/workspaces/*/runs/*)""#);
    assert!(scratch.is_held());

    let resumed = report(flow_command(&scratch, &["--resume"]));
    assert!((resumed["cost_usd"].as_f64().unwrap() - reserved - 0.00033).abs() < 1e-9, "{resumed}");
    assert_contains(&resumed["steps"][1]["conclusion"], "\"first\"");
    assert!(!scratch.is_held());
    assert_eq!((report(flow_command(&scratch, &["--resume"])), model.requests().len()), (resumed, 4));
}

#[test]
fn check_names_each_fault_with_its_line_and_run_spends_nothing() {
    let (scratch, model) = (Scratch::new(), Model::replying(Vec::new()));
    let steps = "[[steps]]\nname = 'a'\nprompt = 'Do {{item}}'\nneeds = ['b']\ntools = [\n'read_file',\n'bash']
        [[steps]]\nname = 'b'\nprompt = 'x'\nneeds = ['a', 'c']\nverify = ['matches: (', 'has: x']\nmcp = ['m']\nmode = 'full-access'
        schema = 'none.json'";
    write_flow(&scratch, &model, "openai", "\u{feff}budget_usd = -1", &steps.replace('\n', "\r\n"));
    let checked = scratch.run(&["flow", "check", "../outside/flow.toml"]);
    for fault in [
        "line 1: the budget",
        "line 10: step \"a\": {{item}}",
        "line 11: these steps form a cycle: a -> b -> a",
        "line 14: step \"a\": unknown tool \"bash\"",
        "line 18: step \"b\": unknown step \"c\"",
        "line 19: step \"b\": `matches: (` is not",
        "line 19: step \"b\": unknown check",
        "line 20: step \"b\": unknown MCP server",
        "line 21: step \"b\": a step can only narrow",
        "line 22: the schema",
    ] {
        assert_contains(&checked.stderr, fault);
    }
    write_flow(&scratch, &model, "openai", "budget_usd = 1", "[[steps]]\nname = 'a'\npromt = 'x'");
    let fault = report(flow_command(&scratch, &[]))["faults"][0].take();
    assert_eq!((&fault["line"], checked.status.code(), model.requests().len()), (&json!(10), Some(1), 0));
    assert_contains(&fault["message"], "unknown field `promt`");
}

#[test]
fn the_example_flow_runs() {
    let scratch = Scratch::new();
    let model = Model::start(|request, _| match (&request.prompt()[..4], request.turn()) {
        ("Find", _) => say(r#"["held"]"#),
        ("Writ", 0) => {
            say("").call("write_file", json!({"path": "storage/overview.md", "content": "An overview."}))
        }
        _ => say("PASS"),
    });
    let example = include_str!("../../../../../examples/summaries.toml");
    scratch.write(
        "outside/flow.toml",
        example.replace("[model]", &format!("[model]\nbase_url = '{}'", model.url)),
    );
    assert_fields(&report(flow_command(&scratch, &[])), json!({"status": "completed"}));
    assert_eq!(scratch.run(&["store", "get", "overview.md"]).stdout, b"An overview.");
}

#[test]
fn a_resume_reruns_what_needs_a_changed_step_but_not_an_item_that_only_moved() {
    let scratch = Scratch::new();
    let model = Model::start(|request, _| say(request.prompt().lines().next().unwrap()));
    let asked = |items: &str, system: &str, flags: &[&str]| {
        let steps = format!(
            "[[steps]]\nname = 'list'\nprompt = '{items}'\noutput = 'json'\n[[steps]]\nname = 'one'\neach = 'list'\nprompt = '{{{{item}}}}'
            [[steps]]\nname = 'a'\nprompt = 'A'\nsystem = '{system}'\n[[steps]]\nname = 'b'\nprompt = 'B'\nneeds = ['a']"
        );
        write_flow(&scratch, &model, "openai", "budget_usd = 1\nparallel = 1", &steps);
        let before = model.requests().len();
        let report = report(flow_command(&scratch, flags));
        let of_steps: f64 =
            report["steps"].as_array().unwrap().iter().flat_map(|step| step["cost_usd"].as_f64()).sum();
        assert!((report["cost_usd"].as_f64().unwrap() - of_steps).abs() < 1e-9, "{report}");
        model.requests()[before..].iter().map(|request| request.prompt()[..1].to_owned()).collect::<String>()
    };
    assert_eq!(asked("[1, 2]", "first", &[]), "[A12B");
    assert_eq!(asked("[0, 1, 2]", "first", &["--resume"]), "[0");
    assert_eq!(asked("[0, 1, 2]", "second", &["--resume"]), "AB");
    assert_eq!(asked("[0, 1, 2]", "first", &["--resume"]), "AB");
    assert_eq!(asked("[0, 1, 2]", "first", &["--resume"]), "");
}

#[test]
fn fewer_items_start_together_when_an_equal_share_pays_for_nothing() {
    let (scratch, model) = (Scratch::new(), Model::start(|_, _| say("[1, 2, 3, 4, 5, 6, 7, 8]")));
    let steps = "[[steps]]\nname = 'list'\nprompt = 'L'\noutput = 'json'
        [[steps]]\nname = 'one'\neach = 'list'\nprompt = 'Do.'\ntools = ['exec_command']";
    write_flow(&scratch, &model, "openai", "budget_usd = 0.012", steps);
    assert_fields(&report(flow_command(&scratch, &[])), json!({"status": "completed"}));
}

#[test]
fn a_hang_up_ends_a_steps_jobs() {
    let scratch = Scratch::new();
    let (asked, heard) = std::sync::mpsc::channel();
    let holding =
        json!({"cmd": format!("{HOLD} echo held; sleep 600"), "background": true, "wait_for": "held"});
    let model = Model::start(move |_, number| match number {
        0 => say("").call("exec_command", holding.clone()),
        _ => asked.send(()).map(|()| say("").ending(End::Silent)).unwrap(),
    });
    write_flow(
        &scratch,
        &model,
        "openai",
        "budget_usd = 1",
        "[[steps]]\nname = 'a'\nprompt = 'A'\ntools = ['exec_command']",
    );
    // The suite itself may be running under nohup.
    let arguments =
        ["--default-signal=HUP", binary().to_str().unwrap(), "flow", "run", "../outside/flow.toml"]
            .map(String::from);
    let mut flow = scratch
        .command("env")
        .args(arguments)
        .env("LLM", KEY)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    heard.recv().unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_child(&flow), rustix::process::Signal::HUP)
        .unwrap();
    assert_eq!((flow.wait().unwrap().code(), scratch.is_held()), (Some(130), false));
}
