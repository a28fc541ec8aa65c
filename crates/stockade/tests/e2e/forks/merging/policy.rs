//! The target's policy, and the files that the host obeys.

use super::*;

#[track_caller]
fn assert_merge_refused(scratch: &Scratch, flags: &[&str], cause: &str) {
    let before = scratch.tree("default");
    let output = scratch.run(&[&["merge", "a"], flags].concat());
    assert!(!output.status.success(), "{output:?}");
    assert_contains(&output.stderr, cause);
    assert_eq!(scratch.tree("default"), before);
}

#[test]
fn a_denied_path_refuses_the_whole_merge() {
    let scratch = diverged(["lines private/key", ":", "lines fine; edit private/key 1 fork"]);
    for (denied, cause) in [("read", "private/key is hidden"), ("write", "private/key is protected")] {
        scratch.configure(&format!("deny = ['{denied}:private']"));
        assert_merge_refused(&scratch, &[], cause);
        assert_merge_refused(&scratch, &["--check"], cause);
    }
    scratch.assert_unmerged("a");
}

#[test]
fn an_edit_does_not_follow_a_file_into_a_hidden_folder() {
    let scratch = diverged(["lines file; mkdir private", "mv file private", "edit file 1 fork"]);
    scratch.configure("deny = ['read:private']");
    scratch.assert_conflicts("a", "default", &[("file", "deleted here")]);
}

#[test]
fn a_file_that_was_hidden_from_the_fork_is_not_taken_for_deleted() {
    let scratch = Scratch::new();
    scratch.configure("deny = ['read:.env', 'read:private']");
    scratch.work("default", "lines .env private/key");
    scratch.fork("default", "a");
    scratch.work("a", "lines new");
    assert_eq!(scratch.merge("a", "default")["changes"]["added"], json!(["new"]));
    assert_eq!(scratch.shell("head -qn1 .env private/key"), ".env 1\nprivate/key 1\n");
}

/// The fork is granted what the merge is not.
#[test]
fn protected_files_need_full_access_and_are_named() {
    for path in ["stockade.toml", "hooks/pre-commit"] {
        let scratch =
            repository("mkdir hooks; touch stockade.toml hooks/pre-commit; git config core.hooksPath hooks");
        scratch.fork("default", "a");
        let granted = scratch.permission("write", &format!("workspace/{}", path.split('/').next().unwrap()));
        let script = format!("touch fine; echo '# more' >>{path}");
        let edited = scratch.run(&["--session", "a", "--allow", &granted, "run", "-c", &script]);
        assert!(edited.status.success(), "{edited:?}");

        assert_merge_refused(&scratch, &[], &format!("{path} is protected"));
        assert_merge_refused(&scratch, &["--check"], "--mode full-access");
        for check in [&["--check"][..], &[]] {
            let result = scratch.json(&[&["merge", "a", "--mode", "full-access"], check].concat());
            assert_contains(&result["text"], &format!(": {path}. Have the user review it."));
        }
        assert_eq!(scratch.tree("default"), scratch.tree("a"));
    }
}

#[test]
fn the_read_only_mode_only_looks() {
    let scratch = diverged([":", ":", "lines new"]);
    assert_merge_refused(&scratch, &["--mode", "read-only"], "read-only");
    let looked = scratch.json(&["merge", "a", "--check", "--mode", "read-only"]);
    assert_eq!(looked["changes"]["added"], json!(["new"]));
    assert_contains(&looked["text"], "The mode is read-only");
}

#[test]
fn files_that_the_host_obeys_are_named_in_every_mode() {
    let scratch = diverged([
        "lines .envrc",
        ":",
        "edit .envrc 1 fork; lines .vscode/tasks.json .husky/pre-push .mcp.json plain",
    ]);
    let named = "hooks: .envrc, .husky/pre-push, .mcp.json, .vscode/tasks.json. Have the user review it.";
    for mode in MODES {
        assert_contains(&scratch.json(&["merge", "a", "--check", "--mode", mode])["text"], named);
    }
    for mode in &MODES[1..] {
        let merged = scratch.json(&["merge", "a", "--mode", mode]);
        assert_eq!((&merged["text"]).text().matches(named).count(), 1, "{merged}");
        scratch.undo_merge("default", &merged);
    }
}

#[test]
fn a_file_that_the_host_obeys_through_a_link_is_named() {
    let scratch = diverged([
        "lines scripts/env plain; ln -s scripts/env .envrc",
        ":",
        "edit scripts/env 1 fork; edit plain 1 fork",
    ]);
    for result in [scratch.json(&["merge", "a", "--check"]), scratch.merge("a", "default")] {
        assert_contains(&result["text"], "leads there: scripts/env. Have the user review it.");
    }
}
