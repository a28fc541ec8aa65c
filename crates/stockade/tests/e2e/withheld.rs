//! A variable that is withheld is named, and its value is masked.

use serde_json::{Value, json};

use crate::spares::waiting_shells;
use crate::support::*;

const TOKEN: &str = "decoy-9f8e7d6c5b4a";
const URL: &str = "postgres://app:decoy-password@db/app";

fn tool(scratch: &Scratch, flags: &[&str], tool: &str, arguments: Value) -> Value {
    let mut stockade = scratch.stockade(flags);
    stockade.envs([("API_TOKEN", TOKEN), ("DATABASE_URL", URL)]);
    stockade.envs([("USE_AUTH", "true"), ("SIGNING_KEY", "/usr/share/keyrings")]);
    call(stockade, tool, arguments.to_string().as_bytes())
}

fn exec(scratch: &Scratch, script: &str) -> Value {
    tool(scratch, &[], "exec_command", json!({"cmd": script}))
}

#[test]
fn a_job_that_needs_one_names_it_and_its_permission_in_every_mode() {
    let scratch = Scratch::new();
    scratch.write("workspace/migrate.sh", "set -u; echo ${#DATABASE_URL}");
    for mode in MODES {
        let result = tool(&scratch, &["--mode", mode], "exec_command", json!({"cmd": "bash migrate.sh"}));
        assert_fields(&result, json!({"status": "failed", "denied": ["secret:DATABASE_URL"]}));
        assert_contains(&result["text"], "DATABASE_URL was withheld");
        assert!(!result.to_string().contains("API_TOKEN"), "{result}");
    }
    let flags = ["--allow", "secret:DATABASE_URL"];
    let granted = tool(&scratch, &flags, "exec_command", json!({"cmd": "bash migrate.sh # DATABASE_URL"}));
    assert_fields(&granted, json!({"stdout": format!("{}\n", URL.len()), "notes": null}));
}

#[test]
fn a_mention_or_a_failure_brings_a_note_and_nothing_else_does() {
    let scratch = Scratch::new();
    let mention = exec(&scratch, "echo $API_TOKEN");
    assert_fields(&mention, json!({"status": "completed", "denied": null}));
    assert_contains(&mention["text"], "The permission secret:API_TOKEN passes it on");

    let failure = exec(&scratch, "exit 3");
    assert_fields(&failure, json!({"denied": null}));
    assert_contains(&failure["text"], "should it need one: secret:API_TOKEN, secret:DATABASE_URL");

    assert_fields(&exec(&scratch, "echo MY_API_TOKEN API_TOKENS"), json!({"notes": null}));
    let own = json!({"cmd": "echo $API_TOKEN", "env": ["API_TOKEN=own"]});
    assert_fields(&tool(&scratch, &[], "exec_command", own), json!({"stdout": "own\n", "notes": null}));
}

#[test]
fn one_that_deny_forbids_is_not_offered() {
    let scratch = Scratch::new();
    scratch.configure("deny = ['secret:API_TOKEN']");
    let result = exec(&scratch, "test -n \"$API_TOKEN\"");
    assert_contains(&result["text"], "API_TOKEN was withheld: the configuration's `deny` forbids it");
    for result in [result, exec(&scratch, "exit 3")] {
        assert!(!result.to_string().contains("secret:API_TOKEN"), "{result}");
    }
}

#[test]
fn status_lists_the_names_and_no_value() {
    let scratch = Scratch::new();
    scratch.configure("allow = ['secret:USE_AUTH']\ndeny = ['secret:SIGNING_KEY']");
    let status = tool(&scratch, &[], "sandbox_status", json!({}));
    assert_contains(&status["text"], "withheld: API_TOKEN, DATABASE_URL; secret:NAME passes one on");
    assert_contains(&status["text"], "withheld: SIGNING_KEY; `deny` forbids");
    assert!(!status.to_string().contains("decoy"), "{status}");
}

#[test]
fn a_value_that_a_command_finds_in_a_file_is_masked() {
    let scratch = Scratch::new();
    scratch.write("home/.bashrc", format!("export API_TOKEN={TOKEN}\n"));
    for tty in [false, true] {
        let result = tool(&scratch, &[], "exec_command", json!({"cmd": "bash -ic env", "tty": tty}));
        assert_contains(&result["stdout"], "API_TOKEN=[secret:API_TOKEN]\n");
    }
    let file = tool(&scratch, &[], "read_file", json!({"path": scratch.path("home/.bashrc")}));
    assert_contains(&file["content"], "API_TOKEN=[secret:API_TOKEN]");
    let flood = r#". ~/.bashrc; yes "$(printf %01000d 0) $API_TOKEN" | head -n 12000"#;
    assert_fields(&exec(&scratch, flood), json!({"status": "completed"}));
    assert_eq!(
        scratch.shell("grep -rls decoy- ../state/workspaces/*/sessions/*/jobs ../state/audit.jsonl; true"),
        ""
    );
}

#[test]
fn ordinary_output_is_neither_garbled_nor_held_back() {
    let scratch = Scratch::new();
    let plain = "true /usr/share/keyrings postgres://";
    assert_eq!(exec(&scratch, &format!("printf '{plain}'"))["stdout"], plain);
    scratch.gate("never");
    for tty in [false, true] {
        let script = "printf 'ready: post%s' gres; read <never";
        let arguments = json!({"cmd": script, "tty": tty, "background": true, "wait_for": "ready: postgres"});
        assert_fields(&tool(&scratch, &[], "exec_command", arguments), json!({"matched": true}));
    }
}

#[test]
fn a_context_keeps_a_value_that_its_script_read_from_a_file() {
    let scratch = Scratch::new();
    scratch.write("workspace/.env", format!("export DATABASE_URL={URL}\n"));
    let in_context = |script| tool(&scratch, &[], "exec_command", json!({"cmd": script, "context": "work"}));
    in_context(". ./.env");
    assert_fields(
        &in_context("echo $DATABASE_URL"),
        json!({"stdout": "[secret:DATABASE_URL]\n", "notes": null}),
    );
}

#[test]
fn the_supervisor_and_the_waiting_shell_are_still_used() {
    let scratch = Scratch::new();
    let mut before = None;
    await_found("a supervisor that serves twice", || {
        let supervisor = scratch.supervisor(exec(&scratch, "true")["job_id"].as_u64().unwrap());
        (before.replace(supervisor) == Some(supervisor)).then_some(())
    });
    let shells =
        await_found("a waiting shell", || Some(waiting_shells(&scratch)).filter(|shells| !shells.is_empty()));
    for shell in shells {
        let environment = std::fs::read(format!("/proc/{shell}/environ")).unwrap_or_default();
        assert!(!(&environment).text().contains("decoy"));
    }
}
