//! What stays behind.

use super::*;

#[test]
fn ignored_folders_stay_behind_but_for_the_files_that_git_tracks() {
    let scratch = repository(&format!(
        "{HELPERS} printf 'build/\\n*.log\\n' >.gitignore; lines build/tracked build/removed build/output node_modules/a
        git add -f build/tracked build/removed"
    ));
    scratch.fork("default", "a");
    scratch.work(
        "a",
        "edit build/tracked 1 fork; edit build/output 1 fork; git rm -q build/removed; lines build/deep/added build/new
        git add -f build/deep/added; lines node_modules/b .cache/data run.log; echo '*' >.cache/.gitignore",
    );
    let merged = scratch.merge("a", "default");
    assert_fields(&merged, json!({"left_behind": [".cache", "build", "node_modules"]}));
    assert_contains(&merged["text"], "stays behind: .cache, build, node_modules.");
    assert_eq!(
        scratch.shell("find .cache build node_modules *.log -type f | LC_ALL=C sort | xargs head -qn1"),
        "build/deep/added 1\nbuild/output 1\nfork\nnode_modules/a 1\nrun.log 1\n"
    );
}

#[test]
fn deleting_a_folder_leaves_the_ignored_one_in_it() {
    let scratch = diverged(["lines app/main app/node_modules/a", ":", "rm -r app"]);
    assert_fields(&scratch.merge("a", "default"), json!({"left_behind": ["app/node_modules"]}));
    assert_eq!(scratch.shell("find app -type f"), "app/node_modules/a\n");
    scratch.assert_nothing_new("a", "default");
}

#[test]
fn a_folder_that_is_no_longer_ignored_comes_with_the_next_merge() {
    let scratch = diverged([":", ":", "echo out >.gitignore; lines out/a"]);
    assert_fields(&scratch.merge("a", "default"), json!({"left_behind": ["out"]}));
    scratch.work("a", "rm .gitignore");
    assert_fields(&scratch.merge("a", "default"), json!({"left_behind": []}));
    assert_eq!(scratch.tree("default"), scratch.tree("a"));
}
