//! A granted variable reaches the command, and its value reaches nothing else.

use serde_json::{Value, json};

use crate::support::*;

const VALUE: &str = "Sk-hunter2-9f8e7d";

fn with_secret(scratch: &Scratch, arguments: Value) -> Value {
    let mut stockade = scratch.stockade(&["--allow", "secret:API_TOKEN"]);
    stockade.env("API_TOKEN", VALUE);
    call(stockade, "exec_command", arguments.to_string().as_bytes())
}

#[test]
fn a_secret_is_masked_across_writes_on_pipes_and_terminals() {
    let scratch = Scratch::new();
    let script = r#"echo "${#API_TOKEN} $API_TOKEN"; printf %s "${API_TOKEN::6}"; sleep 0.2; echo "${API_TOKEN:6}"; printf Sk-h"#;
    for tty in [false, true] {
        let result = with_secret(&scratch, json!({"cmd": script, "tty": tty}));
        assert_eq!(result["stdout"], "17 [secret:API_TOKEN]\n[secret:API_TOKEN]\nSk-h");
    }
    let run = format!(
        "API_TOKEN={VALUE} $STOCKADE --allow secret:API_TOKEN --mode full-access run -- printenv API_TOKEN"
    );
    assert_eq!(scratch.shell(&run), "[secret:API_TOKEN]\n");
}

#[test]
fn a_secret_is_masked_in_a_flood() {
    let scratch = Scratch::new();
    let script = r#"yes "$(printf %01000d 0) $API_TOKEN" | head -n 12000"#;
    assert_fields(&with_secret(&scratch, json!({"cmd": script})), json!({"status": "completed"}));
    assert_eq!(scratch.shell(r"$STOCKADE logs 1 | grep -c '0 \[secret:API_TOKEN\]$'"), "12000\n");
}

#[test]
fn a_secret_is_in_no_record_log_or_context() {
    let scratch = Scratch::new();
    let script = format!(
        r#"export COPY="Bearer $API_TOKEN" KEPT=yes; echo {VALUE} >&2; sh -c 'sleep 600; :' "$API_TOKEN" & touch ../outside/$API_TOKEN/x"#
    );
    with_secret(&scratch, json!({"cmd": script, "context": "work"}));
    with_secret(&scratch, json!({"argv": [VALUE]}));
    assert_eq!(scratch.shell("grep -rlis hunter2 ../state; true"), "");
    assert_eq!(
        scratch.call("exec_command", json!({"cmd": "echo $KEPT ${COPY-} ${API_TOKEN-}", "context": "work"}))
            ["stdout"],
        "yes\n"
    );
}

#[test]
fn a_prompt_that_ends_like_a_secrets_start_is_not_held_back() {
    let result = with_secret(&Scratch::new(), json!({"cmd": "read -p 'type S'", "tty": true}));
    assert_fields(&result, json!({"waiting_for_input": true, "stdout": "type S"}));
}

#[test]
fn deny_withholds_any_variable() {
    let scratch = Scratch::new();
    scratch.configure("deny = ['secret:API_TOKEN', 'secret:HOME']");
    assert_eq!(
        with_secret(&scratch, json!({"cmd": "echo ${API_TOKEN-none} ${HOME-none}"}))["stdout"],
        "none none\n"
    );
}
