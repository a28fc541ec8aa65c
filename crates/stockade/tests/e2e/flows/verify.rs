//! Results, and the checks on them.

use serde_json::json;

use super::model::*;
use super::*;

#[test]
fn each_check_passes_and_fails_for_its_own_reason() {
    let scratch = Scratch::new();
    scratch.shell("echo x | tee full >../outside/f; ln -s ../outside/f link; mkdir folder");
    scratch.configure("mode = 'full-access'\nlimits.timeout = '2s'");
    let model =
        Model::start(|_, _| Reply { texts: vec!["TODO: a draft".into(), "All Done: 3".into()], ..say("") });
    let passing = r#"verify = ['contains: all done', 'not-contains: todo', 'matches: ^ALL.*\d$', 'file: full', 'run: grep -x "\"All Done: 3\""']"#;
    assert_fields(&run_step(&scratch, &model, "anthropic", passing), json!({"error": null}));
    for (check, cause) in [
        ("contains: draft", "lacks"),
        ("not-contains: DONE", "holds"),
        ("matches: ^done", "does not match"),
        ("file: held", "is empty"),
        ("file: folder", "not a regular file"),
        ("file: link", "inside the workspace"),
        ("file: ../outside/f", "inside the workspace"),
        ("run: echo why; exit 3", "exit 3"),
        ("run: touch ../outside/new", "Read-only"),
        ("run: sleep 600", "timed"),
    ] {
        assert_failed(&run_step(&scratch, &model, "anthropic", &format!("verify = ['{check}']")), cause);
    }
}

#[test]
fn a_failure_goes_back_to_the_model_and_the_judge_comes_last() {
    let scratch = Scratch::new();
    scratch.write("outside/s.json", "\u{feff}{\"items\": {\"type\": \"integer\"}}");
    let model = Model::replying(
        [
            "```json\n[1]\n```\n```json\n[2,\n```",
            "[\"a\"]",
            "[3]",
            "[4]",
            "PASSABLE, but no",
            "So: [4, 5]",
            "PASS. Good.",
        ]
        .map(say)
        .into(),
    );
    let settings = "tools = ['read_file']\nschema = 's.json'\nretries = 4\nverify = ['judge: is right', 'run: grep -q 4']";
    let step = run_step(&scratch, &model, "openai", settings);
    assert_fields(
        &step,
        json!({"status": "completed", "data": [4, 5], "conclusion": "So: [4, 5]", "cost_usd": 0.00077}),
    );
    let requests = model.requests();
    for (number, feedback) in
        [(1, "last JSON fence"), (2, "does not fit the schema"), (3, "grep -q 4"), (5, "PASSABLE")]
    {
        assert_contains(
            &requests[number].body["messages"].as_array().unwrap().last().unwrap()["content"],
            feedback,
        );
    }
    assert!(requests[4].body.get("tools").is_none() && requests[4].prompt().contains("is right"));
}

#[test]
fn an_empty_retry_does_not_pass_for_a_mended_answer() {
    let model = Model::replying(vec![say("TODO"), say("")]);
    let step = run_step(&Scratch::new(), &model, "anthropic", "verify = ['not-contains: TODO']\nretries = 1");
    assert_failed(&step, "the reply was empty");
}

#[test]
fn json_from_before_a_tool_call_is_not_the_answer() {
    let (scratch, settings) = (Scratch::new(), "output = 'json'\ntools = ['list_commands']");
    let ending_with = |last: &str| {
        let draft = say("```json\n[1]\n```").call("list_commands", json!({}));
        run_step(&scratch, &Model::replying(vec![draft, say(last)]), "openai", settings)
    };
    assert_fields(&ending_with("It is [2]"), json!({"status": "completed", "data": [2]}));
    assert_fields(&ending_with("That was wrong."), json!({"status": "failed", "data": null}));
}

#[test]
fn a_check_of_several_lines_is_the_same_in_a_crlf_file() {
    let (scratch, model) = (Scratch::new(), Model::replying(vec![say("Done.")]));
    scratch.write("workspace/out", "TODO");
    let step =
        run_step(&scratch, &model, "openai", "verify = [\'\'\'run: f=out\r\n! grep -q TODO $f\r\n\'\'\']");
    assert_failed(&step, "exit 1");
}

#[test]
fn a_key_in_a_file_is_masked_in_the_stored_log() {
    let (scratch, model) = (Scratch::new(), Model::replying(vec![say("Done.")]));
    scratch.write("workspace/key", KEY);
    run_step(&scratch, &model, "openai", "verify = ['run: cat key']");
    assert_eq!(scratch.run(&["logs", "1"]).stdout, b"[secret:LLM]");
}
