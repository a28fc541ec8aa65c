//! Steps in forks, and several attempts at one.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, mpsc};

use serde_json::json;

use super::model::*;
use super::*;

const FORKED: &str = "tools = ['exec_command']\nfork = true";

fn kept(step: &Value) -> Vec<String> {
    step["kept_forks"].as_array().into_iter().flatten().map(|name| name.text()).collect()
}

fn read_in(scratch: &Scratch, fork: &str, file: &str) -> String {
    scratch.shell(&format!("$STOCKADE --session {fork} run -- cat {file}"))
}

#[test]
fn a_fork_is_merged_only_once_its_checks_pass() {
    let scratch = Scratch::new();
    let made = scratch.path("workspace/made");
    let model = Model::start(move |request, _| {
        assert!(!made.exists());
        if request.turn() == 0 { exec(&format!("echo work >made; {HOLD}sleep 1000 &")) } else { say("ok") }
    });
    let failed =
        run_step(&scratch, &model, "anthropic", &format!("{FORKED}\nverify = ['run: grep other made']"));
    assert_failed(&failed, "grep other made");
    assert_eq!(
        (kept(&failed), read_in(&scratch, &kept(&failed)[0], "made")),
        (other_sessions(&scratch), "work\n".into())
    );

    let passed = run_step(&scratch, &model, "anthropic", &format!("{FORKED}\nverify = ['file: made']"));
    assert_fields(&passed, json!({"status": "completed", "kept_forks": null, "notes": null}));
    assert_eq!(other_sessions(&scratch), kept(&failed));
    assert_eq!(scratch.shell("cat made; $STOCKADE undo >&2; ls"), "work\nheld\n");
}

#[test]
fn a_conflict_goes_back_to_the_model_on_a_fresh_fork() {
    for retries in [0, 1] {
        let scratch = Scratch::new();
        scratch.write("workspace/log", "start\n");
        let both = Arc::new(Barrier::new(2));
        let model = Model::start(move |request, _| match request.turn() {
            0 | 2 => exec(&format!("echo {} >>log", request.prompt())),
            1 => (both.wait(), say("ok")).1,
            _ => say("again"),
        });
        let steps = format!(
            "[[steps]]\nname = 'list'\nrun = 'echo [1,2]'\noutput = 'json'
            [[steps]]\nname = 'add'\neach = 'list'\nprompt = '{{{{item}}}}'\n{FORKED}\nretries = {retries}"
        );
        write_flow(&scratch, &model, "anthropic", "budget_usd = 1", &steps);
        let items = report(flow_command(&scratch, &[]))["steps"][1]["items"].take();
        let late = usize::from(kept(&items[0]).is_empty());
        let (first, second) = (2 - late, 1 + late);
        assert_eq!(kept(&items[late]), other_sessions(&scratch));
        assert_eq!(read_in(&scratch, &kept(&items[late])[0], "log"), format!("start\n{second}\n"));
        if retries == 0 {
            assert_failed(&items[late], "others have changed the same files meanwhile: log");
            assert_eq!(scratch.read("workspace/log"), format!("start\n{first}\n"));
        } else {
            assert_fields(&items[late], json!({"status": "completed", "conclusion": "again"}));
            assert_eq!(scratch.read("workspace/log"), format!("start\n{first}\n{second}\n"));
            assert_contains(&model.requests().pop().unwrap().body.to_string(), "NONE of yours");
        }
    }
}

#[test]
fn of_four_attempts_only_the_one_whose_tests_pass_is_merged() {
    let scratch = Scratch::new();
    let (started, all_wrote) = (AtomicUsize::new(0), Barrier::new(4));
    let model = Model::start(move |request, _| {
        if request.turn() == 0 {
            let number = started.fetch_add(1, Ordering::Relaxed);
            return exec(&format!("echo {number} | tee answer; touch by-{number}"));
        }
        all_wrote.wait();
        match request.results()[0].lines().find(|line| line.len() == 1).unwrap() {
            // One is stopped while it waits for the model, and one in a command.
            "0" => say("").ending(End::Silent),
            "1" => exec("sleep 1000"),
            number => say(number),
        }
    });
    let step = run_step(
        &scratch,
        &model,
        "openai",
        "tools = ['exec_command']\nattempts = 4\nverify = ['run: grep 3 answer']",
    );
    assert_fields(&step, json!({"status": "completed", "conclusion": "3"}));
    assert_eq!(scratch.shell("ls; cat answer"), "answer\nby-3\nheld\n3\n");

    let mut others: Vec<String> = kept(&step).iter().map(|fork| read_in(&scratch, fork, "answer")).collect();
    others.sort();
    assert_eq!((others.concat(), other_sessions(&scratch).len()), ("0\n1\n2\n".into(), 3));
    assert!(!scratch.shell("$STOCKADE --json sessions").contains("\"live_jobs\":1"));
    let attempts = trace(&scratch).into_iter().filter(|line| line["event"] == "agent_started");
    assert_eq!(
        Vec::from_iter(attempts.map(|line| (line["parent"].clone(), line["share_usd"].clone()))),
        vec![(json!("s"), json!(0.25)); 4]
    );
}

#[test]
fn attempts_that_all_pass_at_once_are_merged_once() {
    let scratch = Scratch::new();
    let report = run_scripts(&scratch, &[], "[[steps]]\nname = 's'\nattempts = 4\nrun = 'mktemp -p .'");
    assert_completed(&report);
    assert_eq!(scratch.shell("echo ./tmp.*").trim(), report["steps"][0]["conclusion"]);
}

#[test]
fn attempts_together_stay_within_the_steps_budget() {
    let scratch = Scratch::new();
    let billed = Arc::new(AtomicUsize::new(0));
    let bill = Arc::clone(&billed);
    let model = Model::start(move |request, _| {
        let output = request.cap().min(300);
        bill.fetch_add(10 + 10 * output as usize, Ordering::Relaxed);
        Reply { usage: [10, 0, 0, output], ..say("wrong") }
    });
    let steps =
        "[[steps]]\nname = 's'\nprompt = 'Go.'\nattempts = 3\nretries = 40\nverify = ['contains: right']";
    write_flow(&scratch, &model, "openai", "budget_usd = 0.05", steps);
    let report = report(flow_command(&scratch, &[]));
    assert_failed(&report["steps"][0], "none of its 3 attempts passed.\nAttempt 1: it is out of budget");
    let billed = billed.load(Ordering::Relaxed);
    assert!((40_000..=50_000).contains(&billed), "{billed}");
    assert_eq!((report["cost_usd"].as_f64().unwrap() * 1e6).round() as usize, billed);
    assert_eq!(other_sessions(&scratch), [""; 0]);
}

#[test]
fn a_resume_ends_the_jobs_in_a_killed_runs_fork_and_names_its_work() {
    let scratch = Scratch::new();
    let (asked, is_asked) = mpsc::channel();
    let model = Model::start(move |_, number| match number {
        0 => say("").call(
            "exec_command",
            json!({"cmd": "echo half >made; echo; sleep 1000", "background": true, "wait_mode": "output"}),
        ),
        1 => (asked.send(()), say("").ending(End::Silent)).1,
        _ => say("ok"),
    });
    write_flow(
        &scratch,
        &model,
        "openai",
        "budget_usd = 1",
        &format!("[[steps]]\nname = 's'\nprompt = 'Go.'\n{FORKED}"),
    );
    let mut killed = flow_command(&scratch, &[]).stderr(Stdio::null()).spawn().unwrap();
    is_asked.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert_contains(&scratch.shell("$STOCKADE --json sessions"), "\"live_jobs\":1");

    let resumed = report(flow_command(&scratch, &["--resume"]));
    assert_completed(&resumed);
    let [fork] = &other_sessions(&scratch)[..] else { panic!("{resumed}") };
    assert_contains(&resumed["notes"][0], fork);
    assert!(!scratch.shell("$STOCKADE --json sessions").contains("\"live_jobs\":1"));
    assert_eq!((scratch.shell("ls"), read_in(&scratch, fork, "made")), ("held\n".into(), "half\n".into()));
}

#[test]
fn a_resume_names_the_forks_that_still_hold_work_and_a_merge_that_it_repeats() {
    let scratch = Scratch::new();
    let step = |name: &str, end: &str| {
        format!("[[steps]]\nname = '{name}'\nfork = true\nrun = 'echo x >>{name}; {end}'\n")
    };
    let first =
        run_scripts(&scratch, &[], &[step("a", "false"), step("b", "false"), step("c", "true")].concat());
    let [a, b] = [0, 1].map(|step| kept(&first["steps"][step]).remove(0));
    // As if it had been killed right after the merge.
    scratch.shell(&format!(
        r#"$STOCKADE merge {a}; sed -i '/"step_ended","step":"c"/d' ../state/workspaces/*/runs/*"#
    ));
    let resumed = run_scripts(&scratch, &["--resume"], &step("c", "true"));
    assert_contains(&resumed["notes"][0], &format!("in these forks: {b}."));
    assert_contains(&resumed["notes"][1], "AGAIN on top of it: c.");
}

#[test]
fn items_that_the_budget_cannot_pay_for_fail_without_a_fork_each() {
    let (scratch, model) = (Scratch::new(), Model::replying(Vec::new()));
    let steps = "[[steps]]\nname = 'list'\nrun = 'echo [`seq -s, 1000 1999`]'\noutput = 'json'
        [[steps]]\nname = 's'\neach = 'list'\nprompt = 'Go.'\nfork = true";
    write_flow(&scratch, &model, "openai", "budget_usd = 0.0001", steps);
    let step = report(flow_command(&scratch, &[]))["steps"][1].take();
    assert_failed(&step, "1000 of 1000 items did not complete");
    assert_failed(&step["items"][999], "out of budget");
    // Four at once, then two, then one.
    assert_eq!(trace(&scratch).iter().filter(|line| line["event"] == "fork").count(), 7);
}

#[test]
fn a_forks_files_reach_the_store_or_else_the_fork_is_kept() {
    let scratch = Scratch::new();
    let step = |file: &str| {
        format!("[[steps]]\nname = 's'\nfork = true\nrun = 'mkdir -p storage; echo out >storage/{file}'")
    };
    assert_completed(&run_scripts(&scratch, &[], &step("first")));
    assert_contains(&scratch.shell("$STOCKADE --json store ls"), r#""step":"s""#);

    scratch.shell("git init -q; echo storage >.gitignore");
    let step = run_scripts(&scratch, &[], &step("second"))["steps"][0].take();
    assert_eq!(read_in(&scratch, &kept(&step)[0], "storage/second"), "out\n");

    let steps =
        "[[steps]]\nname = 's'\nfork = true\nrun = 'mkdir build; touch build/out; echo build >>.gitignore'";
    let step = run_scripts(&scratch, &[], steps)["steps"][0].take();
    assert_eq!(
        step["notes"],
        json!(["What it changed in ignored folders is not merged, and is gone: build."])
    );
}

#[test]
fn a_fork_works_in_every_mode() {
    for mode in MODES {
        let scratch = Scratch::new();
        let report = run_scripts(
            &scratch,
            &["--mode", mode],
            "[[steps]]\nname = 's'\nfork = true\nrun = 'touch made ../outside/escaped; ls'",
        );
        assert_completed(&report);
        let expected = if mode == "read-only" { "held\nflow.toml\n" } else { "held\nmade\nflow.toml\n" };
        assert_eq!(scratch.shell("ls; ls ../outside"), expected);
    }
}
