//! Steps that start sub-agents.

use std::sync::Barrier;

use serde_json::json;

use super::model::*;
use super::*;

const DELEGATES: &str = "tools = ['agents', 'exec_command']";

fn call(tool: &str, arguments: Value) -> Reply {
    say("").call(tool, arguments)
}

/// The step makes these calls, one at a time, and then answers. `others` replies for its sub-agents.
fn directing(calls: Vec<Reply>, others: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Model {
    Model::start(move |request, _| match &*request.prompt() {
        "Go." => calls.get(request.turn()).cloned().unwrap_or(say("done")),
        _ => others(request),
    })
}

/// What the step's own calls have returned.
fn results(model: &Model) -> Vec<String> {
    model.requests().into_iter().rfind(|request| request.prompt() == "Go.").unwrap().results()
}

#[test]
fn sub_agents_work_side_by_side_and_answer_messages() {
    for api in APIS {
        let (scratch, both) = (Scratch::new(), Barrier::new(2));
        let calls = vec![
            call("start_agent", json!({"prompt": "one", "name": "a", "budget_usd": "0.2"}))
                .call("start_agent", json!({"prompt": "two"})),
            call("message_agent", json!({"agent": "a"})),
            call("message_agent", json!({"agent": "2", "message": "more"})),
            call("recall_agent", json!({"agent": "a"})),
            call("message_agent", json!({"agent": "a", "message": "late"})),
            call("list_agents", json!({})),
        ];
        let model = directing(calls, move |request| match request.turn() {
            0 => (both.wait(), say(&format!("I am\n{}", request.prompt()))).1,
            _ => say("some more"),
        });
        let step = run_step(&scratch, &model, api, DELEGATES);
        assert_fields(&step, json!({"status": "completed", "result": "done"}));
        let results = results(&model);
        assert_contains(&results[0], "with $0.2000");
        assert_contains(&results[2], r#""I am\none""#);
        assert_contains(&results[3], "two\"\nIts answer, as JSON: \"some more\"");
        assert_contains(&results[5], "Nothing was sent: a has ended");
        assert_contains(&results[6], "\n2 has answered");
        assert_eq!(step["usage"]["output_tokens"], 10 * model.requests().len());
    }
}

#[test]
fn a_sub_agent_has_at_most_its_parents_tools_and_access() {
    let scratch = Scratch::new();
    let calls = vec![
        call("start_agent", json!({"prompt": "p", "tools": ["write_file"]})),
        call("start_agent", json!({"prompt": "p", "budget_usd": 0.6})),
        call("start_agent", json!({"prompt": "p", "name": "x] y["})),
        call("start_agent", json!({"prompt": "p", "name": "a", "mode": "full-access"})),
        call("message_agent", json!({"agent": "a"})),
        call("start_agent", json!({"prompt": "p", "name": "a"})),
        call("message_agent", json!({"agent": "b"})),
    ];
    let model = directing(calls, |request| match request.turn() {
        0 => exec("touch made").call("start_agent", json!({"prompt": "q"})),
        _ => say(&request.results().concat()),
    });
    assert_completed(&run_step(&scratch, &model, "openai", &format!("{DELEGATES}\nmode = 'read-only'")));
    let results = results(&model);
    for (index, expected) in [
        (0, "`write_file` is not yours to give"),
        (1, "can be half of what you have left"),
        (2, "a name is up to 32"),
        (4, "Read-only file system"),
        (4, "`start_agent` is not a tool of this step"),
        (5, "the name a is taken"),
        (6, "You have no sub-agent b"),
    ] {
        assert_contains(&results[index], expected);
    }
    assert_eq!(scratch.shell("ls"), "held\n");
}

#[test]
fn a_sub_agents_fork_is_merged_on_request_and_otherwise_kept() {
    let scratch = Scratch::new();
    let start = |name: &str| {
        call("start_agent", json!({"prompt": name, "name": name, "fork": true}))
            .call("message_agent", json!({"agent": name}))
    };
    let calls = vec![
        start("a"),
        start("b"),
        start("c"),
        exec("ls"),
        call("recall_agent", json!({"agent": "a", "merge": true})),
        call("recall_agent", json!({"agent": "b", "merge": true})),
    ];
    let model = directing(calls, |request| {
        if request.turn() == 0 { exec(&format!("echo {} >file", request.prompt())) } else { say("ok") }
    });
    // Its own fork takes the merge, and passes it on.
    let step = run_step(&scratch, &model, "anthropic", &format!("{DELEGATES}\nfork = true"));
    assert_completed(&step);
    let results = results(&model);
    assert!(!results[6].contains("file"), "{}", results[6]);
    assert_contains(&results[7], "added file");
    assert_contains(&results[8], "NOT merged");
    assert_eq!(
        (scratch.read("workspace/file"), &step["kept_forks"]),
        ("a\n".into(), &json!(other_sessions(&scratch)))
    );
    assert_eq!(
        other_sessions(&scratch).iter().map(|name| &name[..9]).collect::<Vec<_>>(),
        ["s-agent-b", "s-agent-c"]
    );
}

#[test]
fn sub_agents_and_their_jobs_end_before_their_parents_checks() {
    let scratch = Scratch::new();
    scratch.gate("holding");
    let calls = vec![
        call("start_agent", json!({"prompt": "p"})),
        exec("read <holding"),
        call("message_agent", json!({"agent": "1", "timeout_ms": 1})),
    ];
    let model = directing(calls, |_| exec(&format!("{HOLD}echo >holding; sleep 1000")));
    assert_completed(&run_step(
        &scratch,
        &model,
        "openai",
        &format!("{DELEGATES}\nverify = ['run: flock -n held true']"),
    ));
    assert_contains(&results(&model)[2], "1 is still working");
    let ended = trace(&scratch).into_iter().find(|line| line["event"] == "agent_ended").unwrap();
    assert_failed(&ended["report"], "it was recalled");
}

#[test]
fn a_tree_that_would_grow_for_ever_is_held_by_its_limits_and_the_budget() {
    let scratch = Scratch::new();
    let model = Model::start(|request, _| {
        let spend = |reply| Reply { usage: [10, 0, 0, request.cap().min(2000)], ..reply };
        spend(match request.turn() {
            0 => (0..9).fold(say(""), |reply, _| {
                reply.call("start_agent", json!({"prompt": "deeper", "tools": ["agents"]}))
            }),
            1 => call("start_agent", json!({"prompt": "last"})),
            _ => call("message_agent", json!({"agent": "1"})),
        })
    });
    write_flow(
        &scratch,
        &model,
        "openai",
        "budget_usd = 3",
        "[[steps]]\nname = 's'\nprompt = 'Go.'\ntools = ['agents']\nmax_turns = 500",
    );
    let report = report(flow_command(&scratch, &[]));
    assert_failed(&report["steps"][0], "out of budget");
    let billed: u64 = model.requests().iter().map(|request| 10 + 10 * request.cap().min(2000)).sum();
    assert!(
        billed <= 3_000_000 && billed as f64 <= (report["cost_usd"].as_f64().unwrap() * 1e6).round(),
        "{billed} {report}"
    );

    let told: String = model.requests().iter().flat_map(Request::results).collect();
    assert_contains(&told, "sub-agents go 3 deep at most");
    let started: Vec<Value> =
        trace(&scratch).into_iter().filter(|line| line["event"] == "agent_started").collect();
    let depth = |line: &Value| (&line["step"]).text().matches('[').count();
    assert!(started.len() <= 100 && started.iter().map(depth).max() <= Some(3), "{}", started.len());
    assert!(
        started
            .iter()
            .all(|line| (&line["step"]).text().starts_with(&format!("{}[agent ", (&line["parent"]).text())))
    );
}

#[test]
fn there_are_eight_at_a_time_and_a_hundred_in_all() {
    let scratch = Scratch::new();
    let start = |reply: Reply, name: String| {
        reply.call("start_agent", json!({"prompt": "p", "name": name, "budget_usd": 0.01}))
    };
    let nine = (0..9)
        .map(|number| format!("a{number}"))
        .fold(say(""), start)
        .call("recall_agent", json!({"agent": "a0"}));
    let many = (0..93).map(|number| format!("b{number}")).fold(say(""), |reply, name| {
        start(reply, name.clone())
            .call("message_agent", json!({"agent": name}))
            .call("recall_agent", json!({"agent": name}))
    });
    let model = directing(vec![nine, many], |_| say("ok"));
    assert_completed(&run_step(&scratch, &model, "openai", "tools = ['agents']"));
    let refusals: Vec<String> =
        results(&model).into_iter().filter(|result| result.contains("No agent was started")).collect();
    assert_eq!(refusals.len(), 2, "{refusals:?}");
    assert_contains(&refusals[0], "you have 8");
    assert_contains(&refusals[1], "100 at most");
}
