//! A fork's commits arrive as branches. Real git makes them, and judges the target afterwards.

use serde_json::{Value, json};

use super::repository;
use crate::support::*;

/// Defines `commit NAME`, which commits a new file of that name.
const PRELUDE: &str = r#"set -e; commit() { echo "$1" >"$1"; git add "$1"; git commit -qm "$1"; }"#;
const FSCK: &str = "git fsck --strict --full --no-dangling 2>&1";

fn on_host(scratch: &Scratch, script: &str) -> String {
    scratch.shell(&format!("{PRELUDE}\n{script}"))
}

#[track_caller]
fn inside(scratch: &Scratch, fork: &str, script: &str) -> String {
    scratch.stdout_in(fork, &format!("{PRELUDE}\n{script}"))
}

/// With a fork called `a`, which has run the script.
#[track_caller]
fn forked(setup: &str, script: &str) -> Scratch {
    let scratch = repository("echo one >file");
    on_host(&scratch, setup);
    scratch.fork("default", "a");
    inside(&scratch, "a", script);
    scratch
}

#[track_caller]
fn merge(scratch: &Scratch, fork: &str, branches: &[&str]) -> Value {
    let result = scratch.json(&["merge", fork]);
    assert_fields(&result, json!({"status": "completed", "branches": branches}));
    assert_eq!(scratch.shell(FSCK), "");
    result
}

/// Runs a script in the fork's own layer of `.git`, for what no command of the fork is allowed to write.
fn plant(scratch: &Scratch, fork: &str, script: &str) {
    let find = format!("find ../state/workspaces/*/sessions/{fork} -name .git -print -quit");
    scratch.shell(&format!(r#"set -e; layer=$({find}); test -d "$layer"; cd "$layer"; {script}"#));
}

/// The subjects, newest first.
fn log(scratch: &Scratch, branch: &str) -> String {
    scratch.shell(&format!("git log --topo-order --format=%s {branch} -- | xargs")).trim().into()
}

#[track_caller]
fn assert_drop_refused(scratch: &Scratch, fork: &str) {
    assert_contains(&scratch.json(&["drop", fork]).to_string(), "commits");
}

#[track_caller]
fn assert_drops(scratch: &Scratch, fork: &str) {
    assert_fields(&scratch.json(&["drop", fork]), json!({"dropped": [fork]}));
}

#[track_caller]
fn assert_stuck(scratch: &Scratch, fork: &str, path: &str, cause: &str) {
    let result = scratch.json(&["merge", fork]);
    assert_fields(&result, json!({"status": "completed", "branches": [], "left_behind": [path]}));
    assert_contains(&result["notes"].to_string(), cause);
    assert_drop_refused(scratch, fork);
}

#[test]
fn commits_arrive_as_a_branch_and_nothing_else_in_the_repository_changes() {
    let scratch = forked(
        "",
        "commit two; mkdir -p x/y; commit x/y/three; ln -s two link; git add .; git commit -qm link",
    );
    let others =
        "find .git -type f ! -path '*/objects/pack/*' ! -path '*/heads/stockade/*' | sort | xargs sha1sum";
    let before = scratch.shell(others);
    assert_drop_refused(&scratch, "a");
    assert_fields(&scratch.json(&["merge", "a", "--check"]), json!({"branches": ["stockade/a"]}));
    assert_eq!(scratch.shell("ls .git/objects/pack; git branch --list 'stockade/*'"), "");

    assert_fields(&merge(&scratch, "a", &["stockade/a"]), json!({"notes": []}));
    assert_eq!(scratch.shell("git rev-parse stockade/a"), inside(&scratch, "a", "git rev-parse HEAD"));
    assert_eq!(scratch.shell(others), before);
    // Three commits, five trees and three files.
    assert_contains(&scratch.shell("git verify-pack -v .git/objects/pack/*.idx"), "non delta: 11 objects");
    merge(&scratch, "a", &[]);
    assert_drops(&scratch, "a");
}

#[test]
fn looking_around_is_no_work() {
    let setup = "commit two; git tag -am old old; commit three; git branch side; git reset -q --hard HEAD~2; git gc -q";
    let scratch = forked(setup, "git status; git switch -q side; git branch new HEAD~; git gc -q");
    merge(&scratch, "a", &[]);
    inside(&scratch, "a", "git switch -q --detach old");
    merge(&scratch, "a", &[]);
    assert_drops(&scratch, "a");
}

#[test]
fn a_commit_that_the_base_had_lost_is_work() {
    let scratch = forked("commit lost; git reset -q --hard HEAD~", "git branch found HEAD@{1}");
    assert_drop_refused(&scratch, "a");
    merge(&scratch, "a", &["stockade/a--found"]);
    assert_eq!(log(&scratch, "stockade/a--found"), "lost first");
}

#[test]
fn the_branch_follows_the_fork_through_amend_and_reset_also_once_it_is_packed() {
    let scratch = forked("", "commit two");
    merge(&scratch, "a", &["stockade/a"]);
    for (script, expected) in [
        ("commit three", "three two first"),
        ("git commit -q --amend -m amended", "amended two first"),
        ("git reset -q HEAD~", "two first"),
        ("git switch -q --detach; commit detached", "detached two first"),
    ] {
        inside(&scratch, "a", script);
        assert_drop_refused(&scratch, "a");
        assert_fields(&merge(&scratch, "a", &["stockade/a"]), json!({"notes": []}));
        assert_eq!(log(&scratch, "stockade/a"), expected);
        scratch.shell("git pack-refs --all");
    }
}

#[test]
fn other_branches_stashes_and_worktrees_arrive_too() {
    let script = "commit two; git branch contained; commit three
        git switch -qc fix/it HEAD~2; commit fix; git switch -qc fix-it HEAD~; commit other; git switch -q main
        echo older >file; git stash -q; echo newer >file; git stash -q
        git worktree add -q --detach /tmp/tree; cd /tmp/tree; commit aside";
    let scratch = forked("echo kept >file; git stash -q", script);
    let names = ["", "--fix-it", "--fix-it-2", "--worktree-tree", "--stash", "--stash-1"]
        .map(|end| format!("stockade/a{end}"));
    merge(&scratch, "a", &names.each_ref().map(String::as_str));
    assert_eq!([1, 2].map(|at| log(&scratch, &names[at])), ["fix first", "other first"]);
    assert_eq!(
        scratch.shell("git show stockade/a--stash{,-1}:file; git stash list | wc -l"),
        "newer\nolder\n1\n"
    );
    assert_drops(&scratch, "a");
}

#[test]
fn what_a_moving_branch_leaves_gets_a_branch_of_its_own() {
    let scratch = forked("", "git switch -qc one; commit one");
    merge(&scratch, "a", &["stockade/a"]);
    inside(&scratch, "a", "git switch -qc two main; commit two");
    merge(&scratch, "a", &["stockade/a", "stockade/a--one"]);
    assert_eq!([log(&scratch, "stockade/a"), log(&scratch, "stockade/a--one")], ["two first", "one first"]);
}

#[test]
fn a_branch_with_other_commits_is_never_overwritten() {
    let scratch = forked("", "commit earlier");
    merge(&scratch, "a", &["stockade/a"]);
    assert_drops(&scratch, "a");
    scratch.fork("default", "a");
    inside(&scratch, "a", "commit later");
    assert_contains(&merge(&scratch, "a", &["stockade/a-2"])["notes"][0], "stockade/a holds other commits");
    inside(&scratch, "a", "git commit -q --amend -m amended");
    merge(&scratch, "a", &["stockade/a-2"]);

    scratch.shell("git branch -f stockade/a-2 $(git commit-tree -m mine -p stockade/a-2 HEAD^{tree})");
    inside(&scratch, "a", "commit last");
    merge(&scratch, "a", &["stockade/a-3"]);
    assert_eq!(
        ["stockade/a", "stockade/a-2", "stockade/a-3"].map(|branch| log(&scratch, branch)),
        ["earlier first", "mine amended first", "last amended first"]
    );
}

#[test]
fn a_branch_that_the_fork_goes_on_from_is_moved_and_keeps_its_commits() {
    let setup = "git switch -qc stockade/a; commit earlier; git switch -q main";
    let scratch = forked(setup, "git switch -q --detach stockade/a; commit later");
    merge(&scratch, "a", &["stockade/a"]);
    inside(&scratch, "a", "git switch -q main; commit elsewhere");
    merge(&scratch, "a", &["stockade/a-2"]);
    assert_eq!(log(&scratch, "stockade/a"), "later earlier first");
}

#[test]
fn a_name_that_is_checked_out_or_clashes_is_passed_over() {
    for (setup, name) in [
        ("git worktree add -q -b stockade/a ../outside/tree", "stockade/a-2"),
        ("git branch stockade/a/b", "stockade/a-2"),
        ("git branch stockade/a/b; git pack-refs --all", "stockade/a-2"),
        ("git symbolic-ref refs/heads/stockade/a refs/heads/main", "stockade/a-2"),
        ("git branch stockade", "stockade-a"),
        ("git branch stockade; git pack-refs --all", "stockade-a"),
    ] {
        let scratch = forked(setup, "commit two");
        assert_contains(&merge(&scratch, "a", &[name])["notes"][0], &format!("is called {name}, since"));
        assert_eq!(log(&scratch, name), "two first");
    }
}

#[test]
fn a_branch_that_is_at_the_commit_already_is_reported_and_not_written() {
    let scratch = forked("", "commit two");
    let bundle = inside(&scratch, "a", "git bundle create -q - main | base64 -w0");
    scratch.shell(&format!("echo {bundle} | base64 -d >../bundle; git fetch -q ../bundle main:stockade/a"));
    let state = "find .git -type f -printf '%i %T@ %p\n' | sort";
    let before = scratch.shell(state);
    merge(&scratch, "a", &["stockade/a"]);
    assert_eq!(scratch.shell(state), before);
    assert_drops(&scratch, "a");
}

#[test]
fn packed_objects_and_refs_arrive_with_either_hash_and_either_kind_of_delta() {
    for (hash, by_offset) in [("sha1", true), ("sha256", true), ("sha256", false)] {
        let setup = format!(
            "rm -rf .git; git init -q --object-format={hash}; seq 30000 >long; git add .; git commit -qm first; git gc -q"
        );
        let script = format!(
            "for n in 1 2 3 4 5; do sed -i \"${{n}}000s/$/ $n/\" long; git commit -qam $n; done
            git -c repack.useDeltaBaseOffset={by_offset} gc -q --aggressive --prune=now
            git verify-pack -v .git/objects/pack/*.idx | grep -q 'chain length'; test ! -e .git/refs/heads/main"
        );
        let scratch = forked(&setup, &script);
        merge(&scratch, "a", &["stockade/a"]);
        assert_eq!(log(&scratch, "stockade/a"), "5 4 3 2 1 first");
    }
}

#[test]
fn a_linked_worktrees_repository_is_untouched_until_the_merge() {
    let scratch = repository("echo one >file");
    scratch.shell(
        "set -e; mkdir ../main; mv .git * ../main; git -C ../main worktree add -q -b work ../workspace",
    );
    let state = "find ../main -type f | sort | xargs sha1sum";
    let before = scratch.shell(state);
    scratch.fork("default", "a");
    inside(&scratch, "a", "commit two");
    assert_eq!(scratch.shell(state), before);
    assert_drop_refused(&scratch, "a");

    merge(&scratch, "a", &["stockade/a"]);
    assert_eq!([log(&scratch, "stockade/a"), log(&scratch, "work")], ["two first", "first"]);
    assert_drops(&scratch, "a");
}

#[test]
fn commits_go_from_a_fork_into_its_parent_and_on_to_the_host() {
    let scratch = forked("", "commit two");
    for fork in ["b", "c"] {
        scratch.fork("a", fork);
        inside(&scratch, fork, &format!("commit {fork}"));
        assert_fields(
            &scratch.json(&["--session", "a", "merge", fork]),
            json!({"branches": [format!("stockade/{fork}")]}),
        );
    }
    assert_eq!(
        scratch.shell("ls .git/objects/pack .git/refs/heads | xargs"),
        ".git/objects/pack: .git/refs/heads: main\n"
    );
    assert_eq!(inside(&scratch, "a", &format!("{FSCK}; git reset -q stockade/b; commit three")), "");

    merge(&scratch, "a", &["stockade/a", "stockade/a--stockade-c"]);
    assert_eq!(
        [log(&scratch, "stockade/a"), log(&scratch, "stockade/a--stockade-c")],
        ["three b two first", "c two first"]
    );
    merge(&scratch, "b", &[]);
    ["a", "b", "c"].iter().for_each(|fork| assert_drops(&scratch, fork));
}

#[test]
fn no_hook_runs_and_no_setting_or_other_ref_arrives() {
    let script = "commit two; git config user.name forked; git tag made
        git replace HEAD $(git commit-tree -m replaced HEAD^{tree})";
    let scratch = forked("", script);
    let hooks = r#"mkdir -p hooks; for hook in reference-transaction post-merge post-index-change $more; do
        printf '#!/bin/sh\ntouch "$HOME/ran"\n' >hooks/$hook; chmod +x hooks/$hook
    done"#;
    scratch.shell(&format!("cd .git; {hooks}"));
    let settings = r#"printf '[core]\nfsmonitor = hooks/forked\n[uploadpack]\npackObjectsHook = hooks/forked\n' >>config"#;
    plant(&scratch, "a", &format!("more=forked; {hooks}; {settings}"));
    let config = scratch.read("workspace/.git/config");
    merge(&scratch, "a", &["stockade/a"]);
    assert!(!scratch.path("home/ran").exists() && !scratch.path("workspace/.git/hooks/forked").exists());
    assert_eq!(scratch.read("workspace/.git/config"), config);
    assert_eq!(scratch.shell("git for-each-ref --format='%(refname:short)'"), "main\nstockade/a\n");
    assert_eq!(log(&scratch, "stockade/a"), "two first");
}

#[test]
fn a_clone_that_is_shallow_partial_or_borrows_its_objects_works() {
    for flags in [
        "--depth 1 file://$PWD/../origin",
        "--shared ../origin",
        "--filter=blob:none --sparse file://$PWD/../origin",
    ] {
        let setup = format!(
            "mkdir deep; commit deep/two; mkdir ../origin; mv .git * ../origin
            git -C ../origin config uploadpack.allowFilter true; git clone -q {flags} ."
        );
        // It moves a file that the partial clone has never fetched.
        let script = r#"commit three; moved=$(git ls-tree HEAD:deep | git mktree --missing)
            tree=$( (git ls-tree HEAD; git ls-tree $moved) | git mktree --missing)
            git update-ref HEAD $(git commit-tree -m moved -p HEAD $tree)"#;
        let scratch = forked(&setup, script);
        merge(&scratch, "a", &["stockade/a"]);
        assert!(log(&scratch, "stockade/a").starts_with("moved three deep/two"), "{flags}");
    }
}

#[test]
fn what_was_only_fetched_is_no_work_but_what_was_pushed_is() {
    let setup = "git clone -q . ../outside/origin; git remote add origin ../outside/origin; cd ../outside/origin; commit upstream";
    let scratch = forked(setup, "git pull -q origin main");
    merge(&scratch, "a", &[]);
    inside(&scratch, "a", "commit two; git update-ref -m 'update by push' refs/remotes/origin/mine HEAD");
    merge(&scratch, "a", &["stockade/a"]);
    assert_eq!(log(&scratch, "stockade/a"), "two upstream first");
}

#[test]
fn a_bad_repository_keeps_its_commits_and_the_files_still_arrive() {
    let scratch = repository("echo one >file");
    scratch.shell("git clone -q . ../outside/other; cd ../outside/other; echo secret >secret; git add .; git commit -qm secret");
    let other = scratch.path("outside/other/.git").display().to_string();
    let borrow = format!("cp {other}/refs/heads/main .git/refs/heads/main");
    let tree = |entries: &str| {
        format!(
            r#"id=$(git rev-parse HEAD:file | sed 's/../\\x&/g')
            tree=$(printf "{entries}" | git hash-object -w --literally -t tree --stdin)
            git update-ref HEAD $(git commit-tree -m bad -p HEAD $tree)"#
        )
    };
    let cases = [
        ("rm $(object HEAD:new)".into(), "in neither the fork's own files"),
        ("o=$(object HEAD:new); rm $o; mkfifo $o".into(), "in neither the fork's own files"),
        (
            "o=$(object HEAD:new); mv $o .git/moved; ln -s ../../moved $o".into(),
            "in neither the fork's own files",
        ),
        ("cp -f $(object HEAD:file) $(object HEAD:new)".into(), "is damaged"),
        ("o=$(object HEAD); chmod +w $o; truncate -s 40 $o".into(), "is damaged"),
        ("git gc -q; p=$(ls .git/objects/pack/*.pack); chmod +w $p; truncate -s 60 $p".into(), "is damaged"),
        ("git gc -q; p=$(ls .git/objects/pack/*.idx); chmod +w $p; truncate -s 1040 $p".into(), "in neither"),
        (
            format!("echo {other}/objects >.git/objects/info/alternates; {borrow}"),
            "in neither the fork's own files",
        ),
        ("git pack-refs --all; mkfifo .git/refs/heads/main".into(), "refs/heads/main is not a regular file"),
        (format!("ln -sf {other}/refs/heads/main .git/refs/heads/main"), "is not a regular file"),
        ("echo 'ref: refs/heads/main' >.git/refs/heads/main".into(), "refs/heads/main is damaged"),
        ("echo 'ref: refs/../../held' >.git/refs/heads/main".into(), "refs/heads/main is damaged"),
        ("git rev-parse HEAD:file >/tmp/id; cp /tmp/id .git/refs/heads/main".into(), "is damaged"),
        ("truncate -s 200M .git/packed-refs".into(), "the limit of 128 MiB"),
        (tree(r"100644 .GIT\0$id"), "a name that git refuses"),
        (tree(r"100644 b\0${id}100644 a\0$id"), "is damaged"),
        (tree(r"40000 a\0$id"), "is damaged"),
    ];
    let before = scratch.shell("find .git -type f | sort");
    for (number, (damage, cause)) in cases.iter().enumerate() {
        let fork = format!("f{number}");
        scratch.fork("default", &fork);
        let object = r#"object() { git rev-parse $1 | sed 's|..|.git/objects/&/|'; }"#;
        inside(&scratch, &fork, &format!("{object}; commit new; echo >{fork}; {damage}"));
        assert_stuck(&scratch, &fork, ".git", cause);
        assert!(scratch.path("workspace").join(&fork).exists());
    }
    assert_eq!(scratch.shell("find .git -type f | sort"), before);
}

#[test]
fn a_repository_that_points_out_of_the_fork_is_not_read() {
    let scratch = forked("git clone -q . ../outside/other; cd ../outside/other; commit secret", "commit two");
    plant(&scratch, "a", &format!("echo {} >commondir", scratch.path("outside/other/.git").display()));
    assert_stuck(&scratch, "a", ".git", "outside the files that were forked");
    plant(&scratch, "a", "echo nowhere >commondir");
    assert_stuck(&scratch, "a", ".git", "commondir is damaged");
    assert_eq!(scratch.shell("ls .git/objects/pack"), "");
}

#[test]
fn a_broken_branch_does_not_hold_the_others_back() {
    let scratch = forked("", "commit two; printf '%040d\\n' 1 >.git/refs/heads/broken");
    assert_fields(&merge(&scratch, "a", &["stockade/a"]), json!({"left_behind": [".git"]}));
    assert_drop_refused(&scratch, "a");
}

#[test]
fn a_link_in_the_targets_repository_is_not_written_through() {
    let scratch = forked("", "commit two");
    scratch.shell("rmdir .git/objects/pack; ln -s ../../../outside .git/objects/pack");
    assert_stuck(&scratch, "a", ".git", "the target's objects/pack is not a folder");
    scratch.shell("rm .git/objects/pack; ln -s ../../../outside .git/refs/heads/stockade");
    assert_fields(&scratch.json(&["merge", "a"]), json!({"branches": ["stockade-a"]}));
    assert_eq!([scratch.shell("ls ../outside"), log(&scratch, "stockade-a")], ["", "two first"]);
}

#[test]
fn a_repository_that_the_target_lacks_or_that_is_a_reftable_keeps_its_commits() {
    assert_stuck(
        &forked("rm -rf .git", "git init -q; commit two"),
        "a",
        ".git",
        "the target has no repository",
    );
    let scratch = repository("echo one >file");
    // Git has had the format since 2.45.
    if scratch.shell("rm -rf .git; git init -q --ref-format=reftable || echo old").is_empty() {
        scratch.fork("default", "a");
        inside(&scratch, "a", "commit two");
        assert_stuck(&scratch, "a", ".git", "reftable");
    }
}

#[test]
fn commits_in_an_inner_repository_or_a_submodule_stay_behind_and_count_as_work() {
    let setup = "git clone -q . inner; git clone -q . ../outside/library
        git -c protocol.file.allow=always submodule -q add --name named/so ../outside/library lib; git commit -qm library";
    let scratch = forked(setup, "touch inner/file lib/file; git -C inner status; git -C lib status");
    assert_fields(&merge(&scratch, "a", &[]), json!({"left_behind": []}));
    assert_drops(&scratch, "a");
    for checkout in ["inner", "lib"] {
        scratch.fork("default", checkout);
        inside(&scratch, checkout, &format!("git -C {checkout} commit -q --allow-empty -m two"));
        assert_stuck(&scratch, checkout, &format!("{checkout}/.git"), "this is one inside it");
    }
}

#[test]
fn a_commit_that_only_a_tag_leads_to_is_work_too() {
    let scratch = super::repository("touch file");
    scratch.fork("default", "one");
    scratch.stdout_in("one", "git tag old; git switch -qd; git commit -q --allow-empty -m tagged; git tag -am note v1; git switch -q main");
    assert_refused(&scratch.json(&["drop", "one"]), "conflict", "commits");
    assert_fields(&scratch.json(&["merge", "one"]), json!({"branches": ["stockade/one--tag-v1"]}));
    assert_eq!(scratch.shell("git log --format=%s stockade/one--tag-v1"), "tagged\nfirst\n");
    assert_fields(&scratch.json(&["drop", "one"]), json!({"dropped": ["one"]}));
}
