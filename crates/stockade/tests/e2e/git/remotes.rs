//! A rule lets a push go where the user knew that it would.

use serde_json::{Value, json};

use super::repositories;
use crate::support::*;

/// The rule's permission reaches both repositories, as `net:` does all that one host has.
fn with_rule() -> Scratch {
    let scratch = repositories();
    scratch.shell("git branch -M main; for name in known other; do git init -q --bare ../outside/$name.git; done; git remote add origin ../outside/known.git; git push -qu origin main");
    let [known, other] =
        ["known", "other"].map(|name| scratch.permission("write", &format!("outside/{name}.git")));
    scratch.configure(&format!("[[rules]]\nprefix = [\"git\", \"push\"]\ndecision = \"allow\"\npermissions = [\"{known}\", \"{other}\"]"));
    scratch
}

fn push(scratch: &Scratch, arguments: &str) -> Value {
    scratch.call("exec_command", json!({"cmd": format!("git push -q {arguments}")}))
}

fn decision(scratch: &Scratch, script: &str) -> Value {
    serde_json::from_slice::<Value>(&scratch.run(&["--json", "check", "-c", script]).stdout).unwrap()["decision"].clone()
}

#[test]
fn a_push_that_a_command_has_redirected_needs_a_person() {
    for (redirect, push) in [
        ("git remote set-url origin ../outside/other.git", "git push origin main"),
        ("git remote set-url --push origin ../outside/other.git", "git push"),
        ("git remote remove origin; git remote add origin ../outside/other.git", "git push -u origin main"),
        ("git remote add new ../outside/other.git; git config branch.main.pushRemote new", "git push"),
        ("git config remote.pushDefault ../outside/other.git", "git push -q"),
        ("git config --global url.../outside/other.git.insteadOf ../outside/known.git", "git push origin"),
        ("mkdir -p ~/.config/git; git config -f ~/.config/git/config core.sshCommand x", "git push"),
        ("mkdir ~/.ssh; echo ProxyCommand x >~/.ssh/config", "git push"),
    ] {
        let scratch = with_rule();
        assert_eq!(decision(&scratch, push), "allow");
        assert_fields(&scratch.exec(redirect), json!({"status": "completed", "denied": null}));
        assert_eq!(decision(&scratch, push), "ask", "{redirect}");
    }
}

#[test]
fn so_does_one_that_is_redirected_by_way_of_the_users_own_settings() {
    for (on_host, redirect) in [
        (
            "git config --global include.path '~/.gitconfig.local'",
            "git config -f ~/.gitconfig.local url.a.insteadOf b",
        ),
        ("mkdir ~/.githooks; git config --global core.hooksPath '~/.githooks'", "touch ~/.githooks/pre-push"),
        (
            "git remote add fork a.example:x; git config --global remote.pushDefault fork",
            "git remote set-url fork a.example:y",
        ),
        (
            "git remote add fork a.example:x; git config branch.main.remote fork",
            "git config remote.pushDefault origin",
        ),
        ("git config --global push.default upstream", "git config branch.main.merge refs/heads/release"),
    ] {
        let scratch = with_rule();
        scratch.shell(on_host);
        scratch.stdout("git switch -qc topic; git config branch.topic.remote origin; git config branch.topic.merge refs/heads/topic");
        assert_eq!(decision(&scratch, "git push"), "allow", "{on_host}");
        scratch.stdout(redirect);
        assert_eq!(decision(&scratch, "git push"), "ask", "{redirect}");
    }
}

#[test]
fn what_leaves_a_push_where_it_was_needs_nobody() {
    let scratch = with_rule();
    scratch.stdout("git remote add upstream ../outside/other.git; git config --global user.name Ada; git switch -qc topic");
    scratch.stdout("git remote set-url origin ../outside/other.git");
    scratch.stdout("git remote set-url origin ../outside/known.git");
    scratch.stdout("git push -qu origin topic");
    scratch.stdout("git submodule -q add $PWD/../outside/lib second");

    scratch.stdout("git remote set-url origin ../outside/other.git");
    scratch.shell("git remote set-url origin $PWD/../outside/known.git");
    scratch.stdout("git push -q origin");
    assert_eq!(decision(&scratch, "cd second && git push origin"), "ask");
    assert_eq!(decision(&scratch, "git push upstream"), "ask");
    assert_contains(
        &scratch.run(&["trust", "--remotes"]).stdout,
        "remote.upstream.url from nothing to ../outside/other.git",
    );
    assert_eq!(decision(&scratch, "git push upstream"), "allow");
}

#[test]
fn an_approval_accepts_the_remote_that_it_showed_and_no_later_one() {
    let scratch = with_rule();
    let ask_and_approve = |url: &str| {
        let pending = push(&scratch, "origin main");
        assert_fields(&pending, json!({"status": "pending_approval"}));
        assert_contains(
            &scratch.run(&["approvals"]).stdout,
            &format!("remote.origin.url from ../outside/known.git to {url}"),
        );
        assert!(scratch.run(&["approve", pending["approval_id"].as_str().unwrap()]).status.success());
    };
    scratch.stdout("git remote set-url origin ../outside/known.git/");
    ask_and_approve("../outside/known.git/");
    scratch.stdout("git remote set-url origin ../outside/other.git");
    ask_and_approve("../outside/other.git");
    assert_eq!(scratch.shell("git -C ../outside/other.git branch"), "");

    scratch.stdout("git push -q origin main");
    assert_contains(&scratch.shell("git -C ../outside/other.git branch"), "main");
    assert_eq!(decision(&scratch, "git push origin main"), "allow");
}

#[test]
fn settings_in_the_sessions_home_do_not_borrow_a_rules_secret() {
    let scratch = Scratch::new();
    let rule = |program, permission| {
        format!(
            "[[rules]]\nprefix = [\"{program}\"]\ndecision = \"allow\"\npermissions = [\"{permission}\"]\n"
        )
    };
    scratch.configure(&(rule("curl", "secret:TOKEN") + &rule("npm", "net:registry.example")));
    assert_eq!(decision(&scratch, "curl -V"), "allow");
    scratch.stdout("touch ~/.curlrc ~/.npmrc");
    assert_eq!([decision(&scratch, "curl -V"), decision(&scratch, "npm ci")], ["ask", "allow"]);
}

#[test]
fn a_program_that_a_link_in_the_sessions_home_leads_to_gets_nothing_from_a_rule() {
    let scratch = Scratch::new();
    scratch.configure("[[rules]]\nprefix = [\"id\"]\ndecision = \"allow\"\npermissions = [\"secret:TOKEN\"]");
    let check = r#"PATH=~/.local/bin:$PATH "$STOCKADE" check -c id"#;
    assert_contains(&scratch.shell(check), "applies");
    scratch.stdout("mkdir -p /tmp/own/bin; cp /bin/env /tmp/own/bin/id; ln -s /tmp/own ~/.local");
    assert_contains(&scratch.shell(check), "is found where a command could have put it");
}
