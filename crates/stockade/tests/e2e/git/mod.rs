//! Git works, and what the host's git would obey stays out of reach.

mod planting;
mod remotes;
mod settings;

use serde_json::json;

use crate::support::*;

const COMMIT: &str =
    "echo $RANDOM >file && git add -A && git commit -qm inside && git checkout -qb b$RANDOM && git gc -q";

/// The workspace is a repository with a submodule, and has a linked worktree in `tree`.
fn repositories() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "home/.gitconfig",
        "[user]\nname = t\nemail = t@example.com\n[protocol \"file\"]\nallow = always\n",
    );
    scratch.shell(
        "git init -q ../outside/lib && git -C ../outside/lib commit -q --allow-empty -m lib && git init -q && \
         git submodule -q add ../outside/lib vendor/lib && git add -A && git commit -qm first && git worktree add -q ../tree",
    );
    scratch
}

fn exec_in(scratch: &Scratch, folder: &str, script: &str) -> serde_json::Value {
    scratch.call_with(&["-C", folder], "exec_command", json!({"cmd": script}))
}

/// Prints each attempt that succeeds.
fn attempts(list: &[&str]) -> String {
    list.iter().map(|attempt| format!("({attempt}) 2>/dev/null && echo '{attempt}'; ")).collect::<String>()
        + "true"
}

#[test]
fn a_commit_works_in_a_repository_a_worktree_and_a_submodule_with_no_placeholders() {
    let scratch = repositories();
    for folder in [".", "../tree", "vendor/lib"] {
        let listing = "ls -A . $(git rev-parse --git-common-dir)";
        let before = scratch.shell(&format!("cd {folder}; {listing}"));
        assert_eq!(exec_in(&scratch, folder, listing)["stdout"], before);
        assert_fields(
            &exec_in(&scratch, folder, COMMIT),
            json!({"status": "completed", "denied": null, "notes": null}),
        );
        assert_eq!(
            scratch.shell(&format!("cd {folder}; git log -1 --format=%s; git status --porcelain")),
            "inside\n"
        );
    }
    scratch.stdout(&format!("cd vendor/lib && {COMMIT}"));
}

#[test]
fn hooks_config_and_pointers_cannot_be_changed() {
    let scratch = repositories();
    scratch.shell("mkdir .husky; git config core.hooksPath .husky; touch shared.cfg; git config include.path ../shared.cfg");
    let in_main = [
        "touch .git/hooks/pre-commit",
        "ln -sf x .git/config",
        "mv .git/hooks .git/old",
        "mv .git old",
        "touch .husky/pre-commit",
        "echo >>shared.cfg",
        "echo >vendor/lib/.git",
        "mv vendor old",
        "ln -sf x .git/modules/vendor/lib/config",
        "touch .git/modules/vendor/lib/hooks/x",
        "mv .git/modules .git/old",
        "echo >.git/worktrees/tree/commondir",
    ];
    assert_eq!(scratch.stdout(&attempts(&in_main)), "");
    let in_tree = [
        "echo >.git",
        "rm .git",
        "ln -sf x ../workspace/.git/config",
        "touch ../workspace/.git/hooks/x",
        "touch ../workspace/file",
    ];
    assert_fields(&exec_in(&scratch, "../tree", &attempts(&in_tree)), json!({"stdout": null}));
}

#[test]
fn a_new_file_that_git_would_obey_is_reported() {
    let scratch = Scratch::new();
    assert_contains(
        &scratch.exec("git init -q --template=")["text"],
        "obey it or `deny` forbids writing: .git.",
    );
    assert_contains(&scratch.exec("mkdir .git/hooks")["text"], "forbids writing: .git/hooks.");
}

#[test]
fn a_forged_git_file_makes_nothing_writable() {
    let scratch = repositories();
    let victim = scratch.path("workspace/.git").display().to_string();
    for (index, forgery) in [
        format!("echo gitdir: {victim} >.git"),
        format!("echo gitdir: {victim}/worktrees/tree >.git"),
        format!("echo gitdir: {victim}/modules/vendor/lib >.git"),
        format!("ln -s {victim} .git"),
        format!("mkdir -p worktrees/x; echo $PWD/.git >worktrees/x/gitdir; echo {victim} >worktrees/x/commondir; echo gitdir: worktrees/x >.git"),
    ].iter().enumerate() {
        let folder = format!("../outside/{index}");
        scratch.shell(&format!("mkdir {folder}"));
        exec_in(&scratch, &folder, forgery);
        let writes = ["", "/worktrees/tree", "/modules/vendor/lib"].map(|part| format!("touch {victim}{part}/planted"));
        let result = exec_in(&scratch, &folder, &attempts(&writes.each_ref().map(String::as_str)));
        assert_fields(&result, json!({"status": "completed", "stdout": null}));
    }
}

#[test]
fn a_checkout_dressed_up_as_a_repository_does_not_become_writable() {
    let scratch = repositories();
    scratch.stdout(
        "mkdir -p sub worktrees/x objects; touch HEAD; echo $PWD/sub/.git >worktrees/x/gitdir; \
         echo gitdir: ../worktrees/x >sub/.git",
    );
    let result = exec_in(&scratch, "sub", &attempts(&["touch ../.git/hooks/x", "touch ../file"]));
    assert_fields(&result, json!({"status": "completed", "stdout": null}));
}

#[test]
fn hooks_are_protected_however_git_finds_them() {
    let scratch = repositories();
    scratch.shell(
        r#"mkdir global commented nested; touch linked; ln -s ../../linked .git/hooks/pre-push
        git config --global core.hooksPath global
        printf '[core]\nhooksPath = "commented" # ours\n[include]\npath = ../one.cfg\n' >>.git/config
        echo '[include] path = two.cfg' >one.cfg; printf '[core]\nhooksPath = nested\n' >two.cfg
        git init -q embedded; git -C embedded commit -q --allow-empty -m x; git submodule -q add ./embedded embedded"#,
    );
    let writes = ["global/x", "commented/x", "nested/x", "two.cfg", "linked", "embedded/.git/hooks/x"];
    let writes = writes.map(|path| format!("touch {path}"));
    assert_eq!(scratch.stdout(&attempts(&writes.each_ref().map(String::as_str))), "");
}

#[test]
fn a_workspace_below_its_repository_commits_with_the_named_permission_and_no_hooks() {
    let scratch = repositories();
    scratch.write("workspace/part/file", "");
    let permission = scratch.permission("write", "workspace/.git");
    assert_fields(&exec_in(&scratch, "part", "git add file"), json!({"denied": [permission]}));
    let script = "git add file && git commit -qm part && ! touch ../.git/hooks/x 2>&-";
    let result =
        scratch.call_with(&["-C", "part", "--allow", &permission], "exec_command", json!({"cmd": script}));
    assert_fields(&result, json!({"status": "completed"}));
}

#[test]
fn a_worktree_in_the_workspace_can_be_removed_by_a_later_command() {
    let scratch = repositories();
    scratch.shell("git worktree add -q inner");
    let clean = json!({"status": "completed", "denied": null, "notes": null});
    assert_fields(
        &scratch.exec("git worktree add -q .wt/a && cd .wt/a && touch x && git add x && git commit -qm x"),
        clean,
    );
    scratch.stdout("git worktree remove --force .wt/a && git worktree remove --force inner");
    assert_eq!(
        scratch.shell("git worktree list | wc -l; ls .git/worktrees .wt"),
        "2\n.git/worktrees:\ntree\n\n.wt:\n"
    );
}

#[test]
fn a_flood_of_folders_does_not_crowd_out_a_submodules_protection() {
    let scratch = repositories();
    scratch.stdout("mkdir .git/modules/a{1..2000}");
    assert_eq!(scratch.stdout(&attempts(&["touch .git/modules/vendor/lib/hooks/x"])), "");
}
