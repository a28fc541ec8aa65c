//! `undo` and `diff`.

use serde_json::json;

use crate::file_writes::kill_halfway;
use crate::support::*;

#[test]
fn files_that_git_never_knew_come_back_and_a_persons_stay() {
    let scratch = Scratch::new();
    scratch.shell("git init -q; echo .env >.gitignore; echo n >notes.txt; echo e >.env; chmod 600 .env");
    scratch.exec("rm notes.txt .env; mkdir made");
    scratch.shell("echo m | tee made/too >mine.txt");
    // The history is on disk.
    scratch.kill(scratch.tracker());
    assert_contains(&scratch.run(&["undo"]).stdout, "Changed (change_id=2): added .env, notes.txt");
    assert_eq!(scratch.shell("cat notes.txt .env mine.txt made/too; stat -c %a .env"), "n\ne\nm\nm\n600\n");
    assert_fields(
        &scratch.call("undo_changes", json!({"change_id": 2}))["changes"],
        json!({"deleted": [".env", "notes.txt"]}),
    );
}

#[test]
fn a_conflict_refuses_the_whole_undo() {
    let scratch = Scratch::new();
    scratch.shell("echo 1 | tee a >b");
    scratch.exec("echo 2 | tee a >b");
    scratch.write("workspace/b", "3\n");
    assert_refused(&scratch.call("undo_changes", json!({})), "conflict", "b has been changed");
    assert_eq!(scratch.run(&["undo"]).status.code(), Some(126));
    assert_eq!(scratch.shell("cat a b"), "2\n3\n");
}

#[test]
fn undo_obeys_the_mode_the_protected_paths_and_the_session() {
    let scratch = Scratch::new();
    scratch.shell("mkdir d; echo 1 | tee a >d/b");
    scratch.exec("echo 2 >a; rm d/b");
    assert_refused(
        &scratch.call_with(&["--mode", "read-only"], "undo_changes", json!({})),
        "not_permitted",
        "read-only",
    );
    assert_refused(
        &scratch.call_with(&["--session", "other"], "undo_changes", json!({"change_id": 1})),
        "not_found",
        "",
    );
    for denied in ["write:d", "read:a"] {
        scratch.configure(&format!("deny = [{denied:?}]"));
        assert_refused(&scratch.call("undo_changes", json!({})), "not_permitted", "Nothing was undone");
    }
    assert!(!(&scratch.run(&["diff"]).stdout).text().contains("+2"));
    scratch.configure("");
    scratch.shell("rmdir d; ln -s ../outside d");
    assert_refused(&scratch.call("undo_changes", json!({})), "conflict", "lost its folder");
    assert_eq!(scratch.shell("cat a; ls ../outside"), "2\n");
}

#[test]
fn an_undo_that_is_killed_halfway_can_be_repeated() {
    let scratch = Scratch::new();
    scratch.shell("for i in $(seq 1500); do echo $i >$i; done");
    scratch.exec("rm [0-9]*");
    kill_halfway(&scratch, "undo_changes", &json!({}));
    assert!(matches!(&*scratch.stdout("ls -A | wc -l"), "1\n" | "1501\n"));
    assert!(scratch.run(&["undo", "1"]).status.success());
    assert_eq!(scratch.shell("cat * | sort -n"), scratch.shell("seq 1500"));
}

#[test]
fn git_applies_a_diff_and_a_terminal_gets_it_coloured_and_escaped() {
    let scratch = Scratch::new();
    scratch.shell("seq 20 >a; echo x >gone; echo t >typed; printf 'a\\r\\n' >'c r'; printf '\\0a' >bin; cp -a . ../outside/copy");
    scratch.exec(
        r"sed -i s/7/seven/ a; rm gone typed; ln -s a typed; printf 'b\r\n' >>'c r'; printf '\0b' >bin
          mkdir d; printf '\033[2J' >d/é; touch empty; chmod +x a",
    );
    let script = "$STOCKADE diff | git -C ../outside/copy apply 2>/dev/null && diff -r --no-dereference . ../outside/copy && test -x ../outside/copy/a";
    scratch.shell(script);
    let shown = scratch.shell(r#"script -qec "$STOCKADE diff" /dev/null"#);
    for part in ["\x1b[32m+seven\x1b[m", r"+\u{1b}[2J", "Binary files a/bin and b/bin differ"] {
        assert_contains(&shown, part);
    }
}

#[test]
fn undo_never_removes_the_only_copy_of_what_it_cannot_restore() {
    let scratch = Scratch::new();
    scratch.shell("truncate -s 33M big.log; mkdir -p node_modules/p; echo f >node_modules/p/f; echo 1 >a");
    assert_contains(
        &scratch.exec("gzip big.log; echo 2 >a")["text"],
        "big.log.gz (kept, as it may be the only copy",
    );
    assert!(scratch.run(&["undo"]).status.success());
    scratch.exec("mv node_modules/p/f saved; mv a b; touch new");
    assert!(scratch.run(&["undo"]).status.success());
    assert_eq!(scratch.shell("ls; cat a"), "a\nbig.log.gz\nheld\nnode_modules\nsaved\n1\n");
}

#[test]
fn a_file_that_grew_past_the_limit_returns_once_it_is_moved_away() {
    let scratch = Scratch::new();
    scratch.shell("echo 1 >a");
    scratch.exec("truncate -s 33M a");
    assert_refused(&scratch.call("undo_changes", json!({})), "too_large", "move the present one away");
    assert_eq!(scratch.shell("mv a ../outside; $STOCKADE undo >/dev/null; cat a"), "1\n");
}

#[test]
fn a_lost_repository_and_what_another_session_hides_are_named() {
    let scratch = Scratch::new();
    scratch.shell(
        "mkdir -p sub/.git; touch sub/.git/HEAD sub/a .env; echo 'deny = [\"read:.env\"]' >../outside/c",
    );
    scratch.shell("$STOCKADE --session other --config ../outside/c run --detach -- sleep 600");
    let result = scratch.call_with(
        &["--mode", "full-access"],
        "exec_command",
        json!({"cmd": "mv sub ../outside; rm .env"}),
    );
    let gaps = [".env (hidden by another session's policy)", "sub/.git (a repository's own files)"];
    assert_fields(&result, json!({"not_covered": gaps}));
}
