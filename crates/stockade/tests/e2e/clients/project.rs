//! A client obeys settings in the project outside the sandbox, so commands must not change them.

use serde_json::json;

use super::setup;
use crate::support::*;

const SETTINGS: [&str; 7] = [
    ".claude/settings.json",
    ".mcp.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    "opencode.json",
    ".cursor/hooks.json",
    ".vscode/mcp.json",
];

#[test]
fn those_that_exist_are_read_only_while_any_client_is_set_up() {
    let scratch = Scratch::new();
    SETTINGS.iter().for_each(|file| scratch.write(&format!("workspace/{file}"), "{}"));
    setup(&scratch, &["claude"]);
    for file in SETTINGS {
        let top = file.split('/').next().unwrap();
        let result = scratch.exec(&format!("echo x >{file} || mv {top} moved || rm {file}"));
        assert_fields(&result, json!({"status": "failed"}));
        assert_refused(
            &scratch.call("write_file", json!({"path": file, "content": "x"})),
            "not_permitted",
            "agent client",
        );
        assert_eq!(scratch.read(&format!("workspace/{file}")), "{}");
    }
    assert_fields(
        &scratch.exec_allowing("write:.claude", "echo x >.claude/new"),
        json!({"status": "completed"}),
    );
    assert_fields(&scratch.exec("echo x >.vscode/extensions.json"), json!({"status": "completed"}));
    setup(&scratch, &["claude", "--remove"]);
    assert_fields(&scratch.exec("echo x >.mcp.json"), json!({"status": "completed"}));
}

#[test]
fn one_that_a_job_creates_is_renamed_and_kept() {
    let scratch = Scratch::new();
    setup(&scratch, &["claude"]);
    assert_refused(
        &scratch.call("write_file", json!({"path": ".mcp.json", "content": ""})),
        "not_permitted",
        "protected",
    );
    let result = scratch.exec("mkdir -p .claude/worktrees && echo hook >.claude/settings.json");
    assert_contains(&result["text"], "is now .claude/settings.json.disarmed:");
    assert_eq!(scratch.shell("ls .claude"), "settings.json.disarmed\nworktrees\n");
    for (script, kept) in
        [("echo server >.mcp.json", ".mcp.json.disarmed"), ("ln -s later .mcp.json", ".mcp.json.disarmed-2")]
    {
        assert_contains(&scratch.exec(script)["text"], &format!(".mcp.json is now {kept}:"));
        assert!(scratch.path("workspace/.mcp.json").symlink_metadata().is_err());
    }
    assert_eq!(scratch.read("workspace/.mcp.json.disarmed"), "server\n");
    assert_contains(&scratch.exec("mkdir .codex")["text"], "Have the user review it");
    assert!(scratch.path("workspace/.codex").exists());
}

#[test]
fn a_link_that_leads_out_of_the_workspace_is_renamed_and_its_target_is_not() {
    let scratch = Scratch::new();
    scratch.write("outside/settings.json", "the user's");
    setup(&scratch, &["vscode"]);
    assert_contains(&scratch.exec("ln -s ../outside .vscode")["text"], ".vscode is now .vscode.disarmed");
    assert_eq!(scratch.read("outside/settings.json"), "the user's");
}

#[test]
fn one_that_git_brings_or_that_appears_beside_a_background_job_is_only_reported() {
    let scratch = Scratch::new();
    scratch.shell(
        "git init -qb main && git config user.name test && git config user.email test@example.com && git add . && \
         git commit -qm one && git switch -qc team && echo {} >.mcp.json && git add . && git commit -qm two && git switch -q main",
    );
    setup(&scratch, &["claude"]);
    assert_contains(&scratch.exec("git switch team")["text"], ".mcp.json. Have the user review it");
    assert_eq!(scratch.shell("git status --short"), "");

    let job = scratch.start("echo up; sleep 600");
    scratch.write("workspace/.claude/settings.local.json", "{}");
    assert_contains(&scratch.call("stop_command", json!({"job_id": job}))["text"], "Have the user review it");
    assert_eq!(scratch.read("workspace/.claude/settings.local.json"), "{}");
}
