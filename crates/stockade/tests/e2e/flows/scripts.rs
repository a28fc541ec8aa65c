//! Steps that only run a script, and steps in an image.

use serde_json::json;

use super::*;
use crate::image_sessions::busybox;

#[test]
fn scripts_need_no_model_and_pass_their_output_on() {
    let scratch = Scratch::new();
    let steps = r#"[[steps]]
        name = 'list'
        run = '''echo noise >&2; echo '["a b", "$(touch pwned)"]' '''
        output = 'json'
        [[steps]]
        name = 'echo'
        each = 'list'
        run = 'printf "<%s>" {{item}}'
        [[steps]]
        name = 'read'
        needs = ['echo']
        run = 'cat'
        verify = ['contains: echo']"#;
    let report = run_scripts(&scratch, &[], steps);
    assert_fields(&report, json!({"status": "completed", "cost_usd": 0.0}));
    assert_eq!(report["steps"][2]["conclusion"], r#"{"echo":["<a b>","<$(touch pwned)>"]}"#);
    assert_eq!(scratch.shell("ls"), "held\n");
}

#[test]
fn a_script_that_fails_runs_again_and_one_that_is_changed_is_not_resumed() {
    let scratch = Scratch::new();
    let step = |lines: u32| {
        format!(
            "[[steps]]\nname = 's'\nretries = 1\nrun = 'echo x >>log; echo why >&2; test `wc -l <log` = {lines}'"
        )
    };
    assert_failed(&run_scripts(&scratch, &[], &step(3))["steps"][0], "why");
    for (lines, expected) in [(3, "3\n"), (3, "3\n"), (4, "4\n")] {
        assert_completed(&run_scripts(&scratch, &["--resume"], &step(lines)));
        assert_eq!(scratch.shell("wc -l <log"), expected);
    }
}

#[test]
fn a_scripts_output_and_its_time_are_bounded() {
    let scratch = Scratch::new();
    let steps = format!(
        "[[steps]]\nname = 'text'\nrun = 'seq 100000'
        [[steps]]\nname = 'json'\nrun = 'seq 1000000'\noutput = 'json'
        [[steps]]\nname = 'slow'\nrun = '{HOLD}sleep 1000'\ntimeout = '1s'"
    );
    let steps = run_scripts(&scratch, &[], &steps)["steps"].take();
    let text = (&steps[0]["conclusion"]).text();
    assert!(text.len() <= 64 << 10 && text.ends_with("\n100000"), "{}", text.len());
    assert_contains(&steps[0]["notes"][0], "only the end");
    assert_failed(&steps[1], "over 4 MiB");
    assert_failed(&steps[2], "timed out");
    assert!(!scratch.is_held());
}

#[test]
fn each_fault_in_the_new_keys_is_named_with_its_line() {
    let scratch = Scratch::new();
    for (settings, expected) in [
        ("", "line 1: step \"s\": the prompt is empty"),
        ("run = ' '", "line 3: step \"s\": the script is empty"),
        ("run = 'a'\nprompt = 'b'", "line 3: step \"s\": `run` is in place of `prompt`"),
        ("run = 'a'\ntools = ['agents']", "a script has no model"),
        ("run = 'echo {{item}}'", "only in a step with `each`"),
        ("run = 'eval {{item}}'", "could be read as code"),
        ("run = 'a'\nattempts = 17", "line 4: step \"s\": `attempts` must be from 1 to 16"),
        ("run = 'a'\nimage = 'Not An Image'", "line 4"),
        ("run = 'a'\nfork = true\nmode = 'full-access'", "cannot have full access"),
        ("run = 'a'\nverify = ['Judge: good']", "takes a [model]"),
        ("prompt = 'a'", "needs a budget"),
    ] {
        scratch.write("outside/flow.toml", format!("[[steps]]\nname = 's'\n{settings}"));
        let output = scratch.run(&["flow", "check", "../outside/flow.toml"]);
        assert_eq!(output.status.code(), Some(1), "{settings}");
        assert_contains(&output.stderr, expected);
    }
}

#[test]
fn steps_in_one_image_share_its_root_and_a_fork_takes_that_along() {
    let scratch = Scratch::new();
    busybox(&scratch);
    let steps = "image = 'docker-archive:../busybox.tar'
        [[steps]]\nname = 'install'\nrun = 'echo tool >/bin/installed; cat /etc/release >first'
        [[steps]]\nname = 'use'\nneeds = ['install']\nfork = true\nrun = 'cat first /bin/installed >second'";
    let report = run_scripts(&scratch, &[], steps);
    assert_completed(&report);
    assert_eq!(scratch.read("workspace/second"), "busybox\ntool\n");

    // The merge is the user's own change, and the other is the image session's.
    let [session] = &other_sessions(&scratch)[..] else { panic!("{report}") };
    assert_contains(&report["notes"][0], &format!("stockade --session {session} undo"));
    assert_eq!(
        scratch.shell(&format!("($STOCKADE undo && $STOCKADE --session {session} undo) >&2 && ls")),
        "held\n"
    );
}

#[test]
fn only_the_step_that_names_an_image_has_it_and_a_missing_one_runs_nothing() {
    let scratch = Scratch::new();
    let steps = |image: &str| {
        format!(
            "[[steps]]\nname = 'a'\nrun = 'echo $FROM_IMAGE; touch ran'\n[[steps]]\nname = 'b'\nrun = 'echo $FROM_IMAGE'\nneeds = ['a']\nimage = '{image}'"
        )
    };
    assert_eq!(run_scripts(&scratch, &[], &steps("docker-archive:missing.tar"))["status"], "refused");
    assert_eq!(scratch.shell("ls"), "held\n");
    let report = run_scripts(&scratch, &[], &steps(&busybox(&scratch)));
    assert_eq!([0, 1].map(|step| (&report["steps"][step]["conclusion"]).text()), ["", "yes"]);
    assert_eq!(other_sessions(&scratch), [""; 0]);
}

#[test]
fn without_the_workers_program_the_way_to_get_it_is_named() {
    let scratch = Scratch::new();
    scratch.write("outside/flow.toml", "[[steps]]\nname = 's'\nrun = 'touch ran'");
    let script = "cp $STOCKADE ../outside/stockade; export PATH=/nonexistent
        ../outside/stockade flow run ../outside/flow.toml --temporal 2>&1; ../outside/stockade worker 2>&1; echo *";
    let said = scratch.shell(script);
    assert_eq!(
        said.matches("`cargo install --locked --path crates/worker` installs it").count(),
        2,
        "{said}"
    );
    assert!(said.ends_with("\nheld\n"), "{said}");
}
