//! What one side has renamed, and the other has touched.

use super::*;

#[test]
fn an_edit_follows_a_rename_on_the_other_side() {
    let edits = "edit one 1 host; edit two 1 fork; edit one 9 fork; edit two 9 host; chmod +x three four";
    assert_merges(
        [
            "lines one two three four same",
            "edit one 1 host; mkdir host; edit two 9 host; chmod +x three; mv two four host; mv same alike; edit alike 1 host",
            "edit two 1 fork; mkdir fork; edit one 9 fork; chmod +x four; mv one three fork; mv same alike; edit alike 9 fork",
        ],
        &format!(
            "{edits}; mkdir host fork; mv two four host; mv one three fork; mv same alike; edit alike 1 host; edit alike 9 fork"
        ),
    );
}

#[test]
fn edits_follow_a_renamed_folder_even_among_equal_files() {
    let start = "lines one/a two/a; cp one/a one/b; cp one/a one/c; cp two/a two/b";
    let renames = ["mv two second; mv second/a second/z", "mv one first; mv first/a first/z"];
    assert_merges(
        [start, &format!("edit one/b 1 host; {}", renames[0]), &format!("edit two/b 1 fork; {}", renames[1])],
        &format!("edit one/b 1 host; edit two/b 1 fork; {}", renames.join("; ")),
    );
}

#[test]
fn a_file_can_move_into_a_folder_of_its_own_name() {
    let nest = |name: &str| format!("mv {name} moving; mkdir {name}; mv moving {name}/mod");
    assert_merges(
        [
            "lines one two",
            &format!("edit one 1 host; {}", nest("two")),
            &format!("edit two 1 fork; {}", nest("one")),
        ],
        &format!("edit one 1 host; edit two 1 fork; {}; {}", nest("one"), nest("two")),
    );
}

#[test]
fn a_file_that_has_grown_large_follows_a_rename() {
    assert_both_apply(["lines log", "truncate -s 33M log", "mv log kept"]);
}

#[test]
fn a_large_new_file_hides_no_rename() {
    assert_both_apply(["lines old", "edit old 1 host", "mv old new; edit new 9 fork; truncate -s 9M large"]);
}

#[test]
fn a_rename_conflicts_with_a_deletion_and_with_another_rename() {
    let scratch = diverged([
        "lines a b c d",
        "rm a; mv b b_host; mv c c_host; edit d 1 host",
        "mv a a_fork; rm b; mv c c_fork; mv d d_fork; edit d_fork 1 fork",
    ]);
    let [there, here, lines] = ["fork has renamed", "here it is renamed", "same lines"];
    let reasons = [there, there, here, here, there, there, lines, lines];
    let expected: Vec<_> = "a a_fork b b_host c c_fork d d_fork".split(' ').zip(reasons).collect();
    scratch.assert_conflicts("a", "default", &expected);

    scratch.work("default", "rm b_host; edit d 1 fork");
    scratch.work("a", "rm a_fork; mv c_fork c_host");
    scratch.merge("a", "default");
    assert_eq!(scratch.tree("default"), scratch.tree("a"));
}

#[test]
fn an_edit_of_a_deleted_file_does_not_land_in_a_renamed_one_that_is_like_it() {
    let scratch = diverged(["lines a; cp a b; edit b 9 other", "rm a; mv b c", "edit a 1 fork"]);
    scratch.assert_conflicts("a", "default", &[("a", "deleted here")]);
}

#[test]
fn renames_are_followed_in_later_merges_too() {
    let scratch = diverged(["lines one two", "mv one host", "edit one 1 first; mv two fork"]);
    scratch.merge("a", "default");
    scratch.work("default", "edit fork 1 host; mv host later");
    scratch.work("a", "edit one 1 second; mv fork last");
    scratch.merge("a", "default");
    assert_eq!(scratch.shell("ls; head -qn1 last later"), "held\nlast\nlater\nhost\nsecond\n");
}
