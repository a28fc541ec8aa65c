//! Undoing a merge, and merging more than once.

use super::*;

#[test]
fn after_an_undo_the_work_is_unmerged_again() {
    let scratch = diverged(["lines file gone", "edit file 1 host", "edit file 9 fork; rm gone; lines new/a"]);
    let (before, merged) = (scratch.tree("default"), scratch.merge("a", "default"));
    let after = scratch.tree("default");
    assert_eq!(scratch.json(&["changes"])["changes"].as_array().unwrap().len(), 1);
    scratch.undo_merge("default", &merged);
    assert_eq!(scratch.tree("default"), before);
    scratch.assert_unmerged("a");

    scratch.merge("a", "default");
    assert_eq!(scratch.tree("default"), after);
    assert_fields(&scratch.json(&["drop", "a"]), json!({"dropped": ["a"]}));
}

#[test]
fn undoing_the_undo_makes_it_merged_again() {
    let scratch = diverged([":", ":", "lines new"]);
    let merged = scratch.merge("a", "default");
    scratch.undo_merge("default", &merged);
    scratch.undo_merge("default", &json!({"change_id": merged["change_id"].as_u64().unwrap() + 1}));
    assert_fields(&scratch.json(&["drop", "a"]), json!({"dropped": ["a"]}));
}

#[test]
fn undoing_the_first_of_many_merges_brings_its_work_again() {
    let scratch = diverged([":", ":", "lines first"]);
    let first = scratch.merge("a", "default");
    for round in 0..22 {
        scratch.work("a", &format!("lines later_{round}"));
        scratch.merge("a", "default");
    }
    scratch.undo_merge("default", &first);
    scratch.assert_unmerged("a");
    assert_eq!(scratch.merge("a", "default")["changes"]["added"], json!(["first"]));
}

#[test]
fn a_second_merge_leaves_what_the_host_has_made_of_the_first() {
    let scratch = diverged([
        "lines edited reverted restored twice",
        ":",
        "edit edited 1 fork; edit reverted 1 fork; edit twice 1 fork; rm restored; lines deleted folder/deleted",
    ]);
    scratch.merge("a", "default");
    scratch.work("default", "edit edited 1 host; lines reverted restored; rm -r deleted folder");
    scratch.assert_nothing_new("a", "default");

    scratch.work("a", "edit edited 9 later; edit reverted 9 later; edit twice 1 later; lines folder/new");
    scratch.assert_unmerged("a");
    scratch.merge("a", "default");
    assert_eq!(
        scratch.shell(
            "for file in $(find * -type f -size +0 | sort); do echo $file: $(sed -n '1p;9p' $file); done"
        ),
        "edited: host later\nfolder/new: folder/new 1 folder/new 9\nrestored: restored 1 restored 9\n\
         reverted: reverted 1 later\ntwice: later twice 9\n"
    );
}

#[test]
fn taking_work_back_in_the_fork_is_new_work() {
    let scratch =
        diverged(["lines file folder/a", ":", "edit file 1 fork; rm -r folder; lines folder new/a"]);
    let start = scratch.tree("default");
    scratch.merge("a", "default");
    scratch.work("a", "rm -r new folder; lines file folder/a");
    scratch.merge("a", "default");
    assert_eq!(scratch.tree("default"), start);
}

#[test]
fn a_conflict_is_resolved_on_either_side() {
    for side in ["default", "a"] {
        let scratch = diverged(["lines file", "edit file 1 default", "edit file 1 a; edit file 9 more"]);
        scratch.assert_conflicts("a", "default", &[("file", "same lines")]);
        let other = if side == "a" { "default" } else { "a" };
        scratch.work(side, &format!("edit file 1 {other}"));
        scratch.merge("a", "default");
        assert_eq!(scratch.shell("sed -n '1p;9p' file"), format!("{other}\nmore\n"));
    }
}

#[test]
fn work_that_the_target_has_already_counts_as_merged() {
    let scratch = diverged([":", "lines new", "lines new"]);
    assert_fields(&scratch.merge("a", "default"), json!({"changes": null, "change_id": null}));
    assert_fields(&scratch.json(&["drop", "a"]), json!({"dropped": ["a"]}));
}

#[test]
fn an_undo_also_takes_back_a_merge_that_found_its_work_there_already() {
    for (parent_of_two, its_work) in [("default", "echo fix >file"), ("one", "touch own")] {
        let scratch = Scratch::new();
        scratch.fork("default", "one");
        scratch.stdout_in("one", "echo fix >file");
        scratch.fork(parent_of_two, "two");
        scratch.stdout_in("two", its_work);
        scratch.shell(
            r#"for verb in 'merge one' 'merge two' 'drop one' 'undo 1'; do "$STOCKADE" $verb || exit; done"#,
        );
        assert_refused(&scratch.json(&["drop", "two"]), "conflict", "not merged: added file");
        assert_fields(&scratch.json(&["merge", "two"])["changes"], json!({"added": ["file"]}));
    }
}

#[test]
fn a_conflict_is_settled_by_preferring_a_side_and_then_stays_settled() {
    for (side, expected) in [("fork", "theirs\nagain\nboth 1\nX\n"), ("TARGET", "ours\nboth 1\nX\n")] {
        let scratch = Scratch::new();
        scratch.work("default", "lines both; echo base | tee clash >gone");
        scratch.fork("default", "one");
        scratch.work("one", "echo theirs >clash; echo again >gone; edit both 2 X");
        scratch.work("default", "echo ours >clash; rm gone; edit both 8 Y");
        assert_fields(&scratch.json(&["merge", "one"]), json!({"conflicts": ["clash", "gone"]}));
        let result = scratch.json(&["merge", "one", "--prefer", side]);
        assert_contains(&result["text"], "whole file is taken: clash, gone.");
        assert_eq!(scratch.shell("cat clash gone; head -2 both; grep -q Y both"), expected);
        assert_fields(&scratch.json(&["merge", "one"]), json!({"status": "completed", "changes": null}));
        scratch.run(&["undo"]);
        assert_eq!(scratch.shell("cat clash; ls"), "ours\nboth\nclash\nheld\n");
    }
}
