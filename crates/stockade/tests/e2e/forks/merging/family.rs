//! Merges between forks, and from forks of forks.

use super::*;

/// `child` is a fork of `a`. Each has made a file of its name, and `a` has made `later` since.
fn family() -> Scratch {
    let scratch = diverged(["lines file", ":", "lines a"]);
    scratch.fork("a", "child");
    scratch.work("child", "lines child");
    scratch.work("a", "lines later");
    scratch
}

#[track_caller]
fn assert_brings(scratch: &Scratch, [fork, target]: [&str; 2], added: &[&str]) -> Value {
    let merged = scratch.merge(fork, target);
    assert_eq!(merged["changes"]["added"], json!(added), "{merged}");
    merged
}

#[test]
fn a_merge_into_a_fork_reaches_only_that_and_is_undone_there() {
    let scratch = family();
    scratch.work("child", "edit file 1 child; rm a");
    scratch.work("a", "edit file 9 parent");
    let [host, parent] = ["default", "a"].map(|session| scratch.tree(session));
    let merged = assert_brings(&scratch, ["child", "a"], &["child"]);
    assert_eq!(scratch.work("a", "ls; sed -n '1p;9p' file"), "child\nfile\nheld\nlater\nchild\nparent\n");
    assert_eq!(scratch.tree("default"), host);
    scratch.undo_merge("a", &merged);
    assert_eq!(scratch.tree("a"), parent);
    scratch.assert_unmerged("child");
}

#[test]
fn a_fork_of_a_fork_brings_the_host_what_it_was_made_on() {
    let scratch = family();
    let merged = assert_brings(&scratch, ["child", "default"], &["a", "child"]);
    assert_contains(&merged["text"], "took over from a");
    scratch.work("default", "rm a");
    assert_brings(&scratch, ["a", "default"], &["later"]);
}

#[test]
fn what_has_arrived_through_another_fork_does_not_come_twice() {
    let scratch = family();
    scratch.merge("child", "a");
    assert_brings(&scratch, ["a", "default"], &["a", "child", "later"]);
    scratch.work("default", "rm child");
    scratch.assert_nothing_new("child", "default");
}

#[test]
fn a_sibling_gets_only_the_forks_own_work() {
    let scratch = family();
    scratch.fork("a", "second");
    scratch.work("second", "lines second");
    assert_brings(&scratch, ["second", "child"], &["second"]);
    assert_brings(&scratch, ["child", "second"], &["child"]);
    assert_eq!(scratch.work("second", "echo *"), "a child file held later second\n");
}

#[test]
fn work_goes_back_and_forth_between_parent_and_child() {
    let scratch = family();
    for (round, [from, to]) in [["a", "child"], ["child", "a"]].repeat(2).into_iter().enumerate() {
        scratch.work(from, &format!("edit file 1 round_{round}; rm -f note_*; lines note_{round}"));
        scratch.merge(from, to);
        assert_eq!(scratch.work(to, "head -1 file; ls note_*"), format!("round_{round}\nnote_{round}\n"));
    }
    assert_eq!(scratch.tree("a"), scratch.tree("child"));
}

#[test]
fn an_undone_merge_comes_again_though_the_target_was_merged_back() {
    let scratch = family();
    let merged = scratch.merge("child", "a");
    scratch.merge("a", "child");
    scratch.undo_merge("a", &merged);
    scratch.assert_unmerged("child");
    assert_brings(&scratch, ["child", "a"], &["child"]);
}

#[test]
fn a_fork_outlives_its_parent() {
    let scratch = family();
    assert!(scratch.run(&["drop", "a", "--force"]).status.success());
    assert_brings(&scratch, ["child", "default"], &["a", "child"]);
}
