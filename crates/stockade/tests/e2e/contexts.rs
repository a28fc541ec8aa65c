//! The folder and exported variables, carried from call to call.

use serde_json::{Value, json};

use crate::support::*;

fn within(scratch: &Scratch, script: &str) -> Value {
    scratch.call("exec_command", json!({"cmd": script, "context": "work"}))
}

#[test]
fn an_activated_venv_stays_active_in_its_context_only() {
    for mode in ["workspace", "full-access"] {
        let scratch = Scratch::new();
        scratch.configure(&format!("mode = '{mode}'"));
        within(&scratch, "mkdir sub; cd sub; python3 -m venv --without-pip env && . env/bin/activate");
        let python = format!("{}\n", scratch.path("workspace/sub/env/bin/python").display());
        assert_eq!(within(&scratch, "command -v python")["stdout"], python);
        let direct = scratch.call("exec_command", json!({"argv": ["which", "python"], "context": "work"}));
        assert_fields(&direct, json!({"stdout": python, "notes": null}));
        let elsewhere = "echo ${VIRTUAL_ENV-none} ${PWD##*/}";
        assert_eq!(scratch.stdout(elsewhere), "none workspace\n");
        assert_eq!(
            scratch.call("exec_command", json!({"cmd": elsewhere, "context": "other"}))["stdout"],
            "none workspace\n"
        );
    }
}

#[test]
fn only_exports_are_carried_and_they_are_exact() {
    let scratch = Scratch::new();
    within(&scratch, r#"export ODD=$'a\nb=\'c\' $(d) \xff' EMPTY=; plain=1; unset PAGER; IFS=x; set -u"#);
    let result = within(
        &scratch,
        r#"[ "$ODD" = $'a\nb=\'c\' $(d) \xff' ] && echo "${EMPTY-no}|${plain-no}|${PAGER-no}|$SHLVL""#,
    );
    assert_fields(&result, json!({"stdout": "|no|no|1\n", "stderr": null}));
}

#[test]
fn nothing_that_a_script_does_wedges_its_context() {
    let scratch = Scratch::new();
    let endings = [
        ("set -e; false", 1),
        ("exit 3", 3),
        ("trap 'echo own' EXIT", 0),
        ("false | true", 1),
        ("PATH=; set -x", 0),
    ];
    for (index, (ending, code)) in endings.into_iter().enumerate() {
        assert_fields(
            &within(&scratch, &format!("export N={index}; {ending}")),
            json!({"exit_code": code, "notes": null}),
        );
        assert_fields(
            &within(&scratch, "false; echo $N"),
            json!({"stdout": format!("{index}\n"), "stderr": null}),
        );
    }
    for ending in ["exec /bin/true", "kill -9 $$", "printf -v N %200000s"] {
        assert_contains(
            &within(&scratch, &format!("export N=lost; {ending}"))["text"],
            "The context was left as it was",
        );
        assert_eq!(within(&scratch, "echo $N")["stdout"], "4\n");
    }
}

#[test]
fn a_folder_that_is_gone_is_named_and_nothing_runs_elsewhere() {
    for folder in ["sub", "/tmp/sub"] {
        let scratch = Scratch::new();
        within(&scratch, &format!("mkdir {folder}; cd {folder}; export KEPT=yes"));
        assert_eq!(within(&scratch, "echo ${PWD##*/}; rmdir $PWD")["stdout"], "sub\n");
        assert_refused(&within(&scratch, "pwd"), "invalid_workdir", "is gone");
        let moved =
            scratch.call("exec_command", json!({"cmd": "echo $KEPT", "context": "work", "workdir": "."}));
        assert_eq!(moved["stdout"], "yes\n");
        assert_eq!(within(&scratch, "echo ${PWD##*/}")["stdout"], "workspace\n");
    }
}

#[test]
fn a_context_never_widens_the_sandbox() {
    let scratch = Scratch::new();
    within(
        &scratch,
        "cd ../outside; export HOME=$PWD XDG_CONFIG_HOME=$PWD STOCKADE_STATE_DIR=$PWD TMPDIR=$PWD",
    );
    let result = within(&scratch, "echo ${PWD##*/}; touch out");
    assert_fields(&result, json!({"status": "failed", "stdout": "outside\n"}));

    let unconfined = scratch.call_with(
        &["--mode", "full-access"],
        "exec_command",
        json!({"cmd": "true", "context": "work"}),
    );
    assert_refused(&unconfined, "not_permitted", "outside the sandbox");
}

#[test]
fn a_context_does_not_keep_what_the_host_stopped_passing() {
    let scratch = Scratch::new();
    let script = r#"call() { "$STOCKADE" call exec_command '{"cmd": "echo seen-${PASSED-no}", "context": "work"}' | grep -o 'seen-[a-z]*' | head -1; }
        PASSED=yes call; call"#;
    assert_eq!(scratch.shell(script), "seen-yes\nseen-no\n");
}

#[test]
fn a_slow_job_does_not_roll_its_context_back() {
    let scratch = Scratch::new();
    scratch.gate("gate");
    scratch.call("exec_command", json!({"cmd": "read <gate", "context": "work", "yield_time_ms": 1}));
    within(&scratch, "mkdir sub; cd sub; export PWD=/elsewhere; set -a");
    scratch.open_gate("gate");
    assert_contains(
        &scratch.call("write_stdin", json!({"job_id": 1}))["text"],
        "another call has changed it",
    );
    assert_eq!(within(&scratch, "echo ${PWD##*/} ${__code-}")["stdout"], "sub\n");
}
