//! What asks, what a rule gives, and what `check` says of both.

use serde_json::{Value, json};

use crate::support::*;

fn check(scratch: &Scratch, flags: &[&str], script: &str) -> Value {
    serde_json::from_slice(&scratch.run(&[flags, &["--json", "check", "-c", script]].concat()).stdout)
        .unwrap()
}

#[test]
fn ordinary_commands_ask_nothing() {
    let scratch = Scratch::new();
    scratch.shell("mkdir build; touch a.rs");
    for script in [r#"for f in *.rs; do wc -l "$f"; done"#, "echo rm", "rm -rf build", "x=true; $x"] {
        assert_fields(&scratch.exec(script), json!({"status": "completed", "approval_id": null}));
    }
}

#[test]
fn destructive_commands_ask_and_nothing_runs() {
    let scratch = Scratch::new();
    for script in ["a;rm -rf .git", "sh -c 'rm -rf .git'", "env X=1 git -C . clean -fdx"] {
        assert_fields(&check(&scratch, &[], script), json!({"decision": "ask", "risk": "destructive"}));
        assert_fields(&scratch.exec(script), json!({"status": "pending_approval", "job_id": null}));
    }
    let argv = scratch.call("exec_command", json!({"argv": ["git", "reset", "--hard"]}));
    assert_fields(&argv, json!({"status": "pending_approval"}));
    assert_eq!(scratch.call("list_commands", json!({}))["jobs"], json!([]));
}

#[test]
fn check_explains_and_runs_nothing() {
    let scratch = Scratch::new();
    assert_fields(
        &check(&scratch, &[], "touch ran; timeout 5 git -C x fetch"),
        json!({"decision": "allow", "risk": "elevated", "network": true,
               "commands": ["touch ran", "timeout 5 git -C x fetch", "git fetch"]}),
    );
    assert!(!scratch.path("workspace/ran").exists());
    for script in ["sudo true", "pkill -f server", "shutdown now", "mkfs.ext4 /dev/sdz"] {
        assert_eq!(check(&scratch, &[], script)["decision"], "allow");
        assert_eq!(check(&scratch, &["--mode", "full-access"], script)["decision"], "ask");
    }
    assert_contains(&scratch.run(&["check", "--", "git", "stash", "drop"]).stdout, "drops stashed work");
}

/// `cargo` is a script of the host's that writes outside the workspace, which only its rule allows.
fn with_allowed_cargo() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("home/bin/cargo", "#!/bin/sh\ntouch ../outside/built\n");
    scratch.shell("chmod +x ~/bin/cargo; cp ~/bin/cargo .; cp cargo other; git init -q");
    scratch.configure(
        "[[rules]]\nprefix = ['cargo', 'test']\ndecision = 'allow'\npermissions = ['write:../outside']",
    );
    scratch
}

fn gets_grant(scratch: &Scratch, path_first: &str, arguments: Value) -> bool {
    let mut stockade = scratch.stockade(&[]);
    stockade.env(
        "PATH",
        format!(
            "{}:{}:/usr/bin:/bin",
            scratch.path(path_first).display(),
            scratch.path("home/bin").display()
        ),
    );
    let result = call(stockade, "exec_command", arguments.to_string().as_bytes());
    let wrote = std::fs::remove_file(scratch.path("outside/built")).is_ok();
    assert_eq!(wrote, result["granted"].is_array(), "{result}");
    wrote
}

#[test]
fn a_rules_grant_reaches_its_command_and_nothing_else() {
    let scratch = with_allowed_cargo();
    let gets = |arguments| gets_grant(&scratch, "none", arguments);
    assert!(gets(json!({"cmd": "RUST_BACKTRACE=1 cargo test >log 2>&1"})));
    assert!(gets(json!({"argv": ["cargo", "test", "x"]})));
    scratch.shell("ln -s ../outside/built link");
    for script in [
        "cargo test && ./other",
        "cargo test $(./other)",
        "./cargo test",
        "PATH=. cargo test",
        "cargo test >link",
        "cargo test >../outside/built",
    ] {
        assert!(!gets(json!({"cmd": script})), "{script}");
    }
    assert!(!gets(json!({"cmd": "cargo test", "env": ["BASH_ENV=./other"]})));
    scratch.call("exec_command", json!({"cmd": "export BASH_ENV=./other", "context": "c"}));
    assert!(!gets(json!({"cmd": "cargo test", "context": "c"})));
}

#[test]
fn a_program_that_a_command_planted_on_the_path_gets_nothing() {
    let scratch = with_allowed_cargo();
    scratch.shell("mkdir -p ~/.cargo/bin tools");
    for (folder, plant) in
        [("home/.cargo/bin", "cp cargo ~/.cargo/bin"), ("workspace/tools", "cp cargo tools")]
    {
        assert!(gets_grant(&scratch, folder, json!({"cmd": "cargo test"})));
        scratch.stdout(plant);
        assert!(!gets_grant(&scratch, folder, json!({"cmd": "cargo test"})));
    }
}

#[test]
fn rules_that_grant_come_from_the_host_only() {
    let scratch = Scratch::new();
    scratch.write(
        "workspace/stockade.toml",
        "[[rules]]\nprefix = ['touch']\ndecision = 'allow'\nescalate = true",
    );
    let request = json!({"cmd": "touch ../outside/x", "sandbox_permissions": "require_escalated", "justification": "j"});
    assert_fields(&scratch.call("exec_command", request.clone()), json!({"status": "pending_approval"}));
    assert_contains(&scratch.run(&["trust"]).stdout, r#"rule: allow ["touch"]"#);
    assert_fields(&scratch.exec("touch ../outside/x"), json!({"status": "failed"}));
    assert_fields(&scratch.call("exec_command", request), json!({"status": "completed", "escalated": true}));
}

#[test]
fn deny_rules_refuse_with_their_reason() {
    let scratch = Scratch::new();
    scratch.configure("[[rules]]\nprefix = ['touch']\ndecision = 'deny'\nreason = 'use install'");
    assert_refused(&scratch.exec("ls | xargs /usr/bin/touch"), "not_permitted", "use install");
    assert_eq!(scratch.run(&["run", "--", "touch", "x"]).status.code(), Some(126));
}

#[test]
fn always_asks_for_all_that_no_rule_allows_and_never_offers_nothing() {
    let scratch = Scratch::new();
    scratch.configure("approvals = 'always'\n[[rules]]\nprefix = ['ls']\ndecision = 'allow'");
    assert_eq!(scratch.stdout("ls"), "held\n");
    assert_fields(&scratch.exec("ls; true"), json!({"status": "pending_approval"}));

    let offers =
        || Server::start(&scratch).request("tools/list", json!({})).to_string().contains("require_escalated");
    assert!(offers());
    scratch.configure("approvals = 'never'");
    assert!(!offers());
    assert_refused(&scratch.exec("git stash clear"), "not_permitted", r#"approvals = "never""#);
}
