//! Renaming a folder that a fork or the session's home has from a lower layer.

use serde_json::json;

use super::repository;
use crate::support::*;

const USERNS: &str = "kernel:userns";

/// `mv` would copy instead. This makes the one call, with flags if there is a third argument, and prints how it went.
const RENAME: &str = r#"rename() { python3 -c '
import ctypes, errno, sys
libc, (old, new, flags) = ctypes.CDLL(None, use_errno=True), (sys.argv[1:] + [0])[:3]
failed = libc.renameat2(-100, old.encode(), -100, new.encode(), int(flags))
print(errno.errorcode[ctypes.get_errno()] if failed else "ok")' "$@"; }; NOREPLACE=1 EXCHANGE=2
"#;

const TREE: &str = "mkdir -p a/b/c a/empty; echo 1 >a/one; echo 2 >a/b/two; echo 3 >a/b/c/three";

/// With a fork called `f`, of all that `script` makes.
fn forked(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.shell(&format!("set -e; {script}"));
    scratch.fork("default", "f");
    scratch
}

#[track_caller]
fn in_fork(scratch: &Scratch, script: &str) -> String {
    scratch.stdout_in("f", &format!("{RENAME}{script}"))
}

#[track_caller]
fn python(scratch: &Scratch, program: &str) -> String {
    scratch.stdout_in("f", &format!("python3 - <<'END'\nimport os\n{program}\nEND"))
}

#[test]
fn git_mv_works_in_a_fork_and_in_its_fork_and_reaches_neither_parent() {
    let scratch = repository(TREE);
    scratch.fork("default", "f");
    let moved = "R  a/b/c/three -> z/b/c/three\nR  a/b/two -> z/b/two\nR  a/one -> z/one\n";
    assert_eq!(scratch.stdout_in("f", "git mv a z && git status --short"), moved);
    scratch.fork("f", "g");
    assert_eq!(
        scratch.stdout_in("g", "cd z && git mv b ../y && cat ../y/c/three && ls -A"),
        "3\nempty\none\n"
    );
    assert_eq!(scratch.stdout_in("f", "ls . z"), ".:\nheld\nz\n\nz:\nb\nempty\none\n");
    assert_eq!(scratch.shell("git status --short; ls"), "a\nheld\n");
}

#[test]
fn git_mv_works_from_inside_the_folder() {
    let scratch = repository(TREE);
    scratch.fork("default", "f");
    let script = "cd a/b && git mv ../b ../y && cd ../y && ls";
    assert_eq!(scratch.stdout_in("f", script), "c\ntwo\n");
}

#[test]
fn all_that_is_in_the_folder_stays_as_it_was() {
    let scratch = Scratch::new();
    scratch.shell(&format!(
        r#"set -e; cd; mkdir .tool; cd .tool; {TREE}; ln -s nowhere a/link; mkfifo a/b/fifo; ln a/one a/b/same
        mkdir -p a/module/inner a/{long}; echo go >a/module/inner/file; chmod 4755 a/b/two; chmod 2750 a/b
        python3 -c 'import os; [os.setxattr(path, "user.note", path.encode()) for path in ["a", "a/one", "a/module"]]'
        find a -exec touch -hd '2001-02-03 04:05:06.789' {{}} +; chmod -R a-w a/module; chmod 555 a"#,
        long = "n".repeat(255)
    ));
    let describe = |folder| {
        format!(
            r#"cd ~/.tool/{folder}; find . -printf '%p %y %m %U:%G %T@ %l\n' | sort; find . -samefile one | sort
            cat one b/two module/inner/file
            python3 -c 'import os; print([(os.listxattr(p), os.getxattr(p, "user.note")) for p in [".", "one", "module"]])'"#
        )
    };
    assert_eq!(scratch.stdout(&format!("{RENAME}cd ~/.tool; rename a z; ls -A")), "ok\nz\n");
    assert_eq!(scratch.stdout(&describe("z")), scratch.shell(&describe("a")));
    scratch.shell("chmod -R u+w ~ ../state/workspaces/*/sessions/*/home/*/upper");
}

#[test]
fn the_forks_own_changes_and_open_files_go_along() {
    let scratch = forked(TREE);
    let script = "rm a/b/two; mkdir -p a/new/inner a/shut; echo 4 >a/shut/four; chmod 0 a/shut a/b/c
        exec 3<a/one 4>>a/log; top=$PWD; cd a/new/inner
        rename $top/a $top/z; echo more >>$top/z/one; echo late >&4; echo here >file
        cd $top; stat -c %a z/shut z/b/c; chmod 700 z/shut z/b/c; cat - z/log <&3; find z -type f | sort";
    assert_eq!(
        in_fork(&scratch, script),
        "ok\n0\n0\n1\nmore\nlate\nz/b/c/three\nz/log\nz/new/inner/file\nz/one\nz/shut/four\n"
    );
}

#[test]
fn every_form_of_the_call_works() {
    let scratch = forked(
        "for name in a b c d e f g h i j k l; do mkdir -p $name/in; echo $name >$name/in/is; done
        mkdir empty; echo file >file; ln -s . here",
    );
    let script =
        "rename a// A/; rename $PWD/b here/B $NOREPLACE; rename c d $EXCHANGE; rename file e $EXCHANGE
        rename f empty; rename g/in h/moved; rename /proc/self/fd/5/i I 5<.; (cd j/in; rename ../../j ../../J)
        cat {A,B,c,d,file,empty,I,J}/in/is h/moved/is e";
    assert_eq!(in_fork(&scratch, script), "ok\n".repeat(8) + "a\nb\nd\nc\ne\nf\ni\nj\ng\nfile\n");
    let program = "import ctypes, threading
k = os.open('k', os.O_PATH)
thread = threading.Thread(target=lambda: os.rename('in', 'out', src_dir_fd=k, dst_dir_fd=k))
thread.start(); thread.join()
SET_DUMPABLE = 4
assert ctypes.CDLL(None).prctl(SET_DUMPABLE, 0, 0, 0, 0) == 0
os.rename('l', 'L')
print(os.listdir('k'), os.listdir('L'))";
    assert_eq!(python(&scratch, program), "['out'] ['in']\n");
}

#[test]
fn a_rename_that_would_fail_anyway_copies_nothing() {
    let scratch = forked(&format!("{TREE}; mkdir full locked; touch full/entry file; chmod 555 locked"));
    let script = "rename a full; rename a file; rename a a/b/inside; rename a locked $NOREPLACE; rename a locked/a
        rename a missing $EXCHANGE; rename a missing/a; rename a /tmp/a; rename a/b a $EXCHANGE; rename a/. z; rename a a";
    assert_eq!(
        in_fork(&scratch, script),
        "EXDEV\nENOTDIR\nEINVAL\nEEXIST\nEACCES\nENOENT\nENOENT\nEXDEV\nEINVAL\nEBUSY\nok\n"
    );
    // The one in the fork's lowest layer.
    assert_eq!(scratch.shell("find ../state -name three | wc -l"), "1\n");
}

#[test]
fn a_folder_with_a_guard_in_it_stays() {
    let scratch = Scratch::new();
    scratch.shell(&format!("{TREE}; echo secret >a/b/key"));
    scratch.configure("deny = ['read:a/b/key']");
    scratch.fork("default", "f");
    let result = in_fork(&scratch, "rename a z; rename a/b y; ls; cat a/one a/b/two a/b/key; true");
    assert!(!result.contains("ok") && result.ends_with("a\nheld\n1\n2\n"), "{result}");
}

#[test]
fn hidden_credentials_do_not_come_into_view_under_the_new_name() {
    let scratch = Scratch::new();
    scratch.write("home/.docker/config.json", "secret");
    scratch.write("home/.docker/plugins/list", "plain\n");
    let script =
        format!("{RENAME}cd; rename .docker .moved; grep -r . .moved; rename .moved .docker; ls -A .docker");
    assert_eq!(scratch.stdout(&script), "ok\n.moved/plugins/list:plain\nok\nplugins\n");
    assert_eq!(scratch.shell("cd; ls .docker; cat .docker/config.json"), "config.json\nplugins\nsecret");
}

#[test]
fn a_forks_home_has_it_too() {
    let scratch = Scratch::new();
    scratch.write("home/.tool/hosts", "");
    scratch.stdout("touch ~/.tool/parents");
    scratch.fork("default", "f");
    assert_eq!(in_fork(&scratch, "cd; rename .tool .moved; ls .moved"), "ok\nhosts\nparents\n");
    assert_eq!(scratch.stdout("ls ~/.tool"), "hosts\nparents\n");
}

#[test]
fn it_works_with_user_namespaces_and_inside_them() {
    let scratch = forked("for name in a b c; do mkdir -p $name/in; echo $name >$name/in/is; done");
    let script = format!(
        "{RENAME}export -f rename; rename a A; unshare -Urm bash -c 'rename b B'
        bwrap --ro-bind / / --tmpfs /mnt --bind . /mnt/inner bash -c 'rename /mnt/inner/c /mnt/inner/C'; cat [ABC]/in/is"
    );
    let result =
        scratch.call_with(&["--session", "f", "--allow", USERNS], "exec_command", json!({"cmd": script}));
    assert_fields(&result, json!({"status": "completed", "stdout": "ok\nok\nok\na\nb\nc\n"}));
}

#[test]
fn a_tree_deeper_than_any_path_is_moved() {
    let scratch = Scratch::new();
    let descend = |top: &str, step: &str| {
        format!(
            "python3 -c \"import os\nos.chdir('{top}')\nfor _ in range(600): {step}os.chdir('deep' * 3)\nprint('in')\""
        )
    };
    scratch.shell(&format!("cd; mkdir .a; {}", descend(".a", "os.mkdir('deep' * 3); ")));
    assert_eq!(scratch.stdout(&format!("{RENAME}cd; rename .a .z; {}", descend(".z", ""))), "ok\nin\n");
}

#[test]
fn jobs_that_rename_at_once_lose_nothing() {
    let scratch = forked("for name in 1 2 3 4; do mkdir -p a/$name; (cd a/$name; touch $(seq 100)); done");
    let scripts = ["rename a y", "rename a z", "rename a/1 one", "rename a/2 two"];
    let answers = std::thread::scope(|scope| {
        let scratch = &scratch;
        scripts.map(|script| scope.spawn(move || in_fork(scratch, script))).map(|job| job.join().unwrap())
    });
    assert!(answers.iter().all(|answer| ["ok\n", "ENOENT\n"].contains(&&**answer)), "{answers:?}");
    assert_ne!(answers[0], answers[1]);
    assert_eq!(
        in_fork(&scratch, "find . -name '[0-9]*' -type f | wc -l; find . -name '.stockade*'"),
        "400\n"
    );
}

/// Renames `big` in the background, and goes on once its entries are being moved, or have been.
const WHILE_MOVING: &str = "rename big new >/dev/null &
    until [[ -e new ]] || compgen -G '.stockade-rename-big/[0-9]*' >/dev/null; do :; done";
const BIG: &str = "mkdir big; cd big; seq 4000 | xargs touch";

#[test]
fn a_job_that_is_killed_halfway_leaves_the_folder_whole() {
    let scratch = forked(BIG);
    scratch.configure("[limits]\ngrace = '1ms'");
    let call = |tool, arguments| scratch.call_with(&["--session", "f"], tool, arguments);
    let script = format!("{RENAME}trap '' TERM; {WHILE_MOVING}; echo moving; sleep 600");
    let job = call(
        "exec_command",
        json!({"cmd": script, "background": true, "wait_mode": "output", "yield_time_ms": 120_000}),
    );
    assert_fields(&job, json!({"status": "running", "stdout": "moving\n"}));
    assert_fields(&call("stop_command", json!({"job_id": job["job_id"]})), json!({"status": "canceled"}));
    assert_eq!(in_fork(&scratch, "ls -A | wc -l; find . -name '[0-9]*' | wc -l"), "2\n4000\n");
}

#[test]
fn what_a_killed_rebuilder_has_moved_comes_back_at_the_next_attempt() {
    let scratch = forked(BIG);
    let script = format!(
        "{WHILE_MOVING}; helper=$(pgrep -P $PPID -x stockade-rename) && kill -9 $helper; wait
        [[ -e new ]] || rename big new >/dev/null; ls -A; ls -A new | wc -l"
    );
    let result = scratch.call_with(
        &["--session", "f"],
        "exec_command",
        json!({"cmd": format!("{RENAME}{script}"), "yield_time_ms": 120_000}),
    );
    assert_fields(&result, json!({"status": "completed", "stdout": "held\nnew\n4000\n"}));
}

#[test]
fn a_full_disk_is_the_answer_and_the_folder_stays_whole() {
    let scratch = Scratch::new();
    scratch.shell("cd; mkdir -p .a/b; echo small >.a/b/small; head -c 40M /dev/urandom >.a/large");
    scratch.write("workspace/script", format!("{RENAME}cd; rename .a .z; find .[az] .stockade* 2>&- | sort"));
    let output = scratch.on_small_disk("24m", r#""$STOCKADE" run bash script"#);
    assert_eq!((&output.stdout).text(), "ENOSPC\n.a\n.a/b\n.a/b/small\n.a/large\n", "{output:?}");
}

#[test]
fn the_helpers_are_not_the_jobs_and_cannot_be_taken_over() {
    let scratch = forked("mkdir a b c; touch file");
    let script = "rename file moved; helper=$(pgrep -P $PPID -x stockade-trap); readlink /proc/$helper/{cwd,fd/*} | wc -l
        kill -STOP $helper; rename a A; kill -KILL $helper; while kill -0 $helper 2>&-; do :; done; rename b B";
    assert_eq!(in_fork(&scratch, script), "ok\n0\nok\nok\n");
    let result = scratch.exec_in("f", &format!("{RENAME}rename c C; sleep 600 >&- 2>&- &"));
    assert_fields(&result, json!({"stdout": "ok\n", "left_running": ["sleep 600"]}));
    scratch.call_with(&["--session", "f"], "stop_command", json!({"job_id": result["job_id"]}));
    assert_eq!(in_fork(&scratch, "pgrep -cx stockade-trap || true"), "0\n");

    scratch.write("outside/listens.py", include_str!("../first_landlock.py"));
    let result = scratch.exec_in("f", "python3 ../outside/listens.py true");
    assert_contains(&result["stderr"], "assert listener >= 0");
}

#[test]
fn where_another_has_the_listener_only_user_namespaces_are_refused() {
    let scratch = Scratch::new();
    scratch.write("outside/listens.py", include_str!("../first_landlock.py"));
    scratch.write("home/.a/file", "");
    scratch.write("workspace/script", format!("{RENAME}cd; rename .a .z; rename .a/file .a/moved"));
    let script = format!(
        r#"python3 ../outside/listens.py bash -c '"$STOCKADE" run bash script; ! "$STOCKADE" --allow {USERNS} run true 2>&1'"#
    );
    let output = scratch.shell(&script);
    assert!(output.starts_with("EXDEV\nok\n") && output.contains("can have only one"), "{output}");
}

#[test]
fn the_tracker_reports_it_and_undo_takes_it_back() {
    let scratch = forked(TREE);
    let list = "find . -printf '%p %y %m\n' | sort; grep -r . | sort";
    let before = in_fork(&scratch, list);
    let result = scratch.exec_in("f", &format!("{RENAME}rename a z"));
    let changes = json!({
        "added": ["z/b/c/three", "z/b/two", "z/one"],
        "modified": [],
        "deleted": ["a/b/c/three", "a/b/two", "a/one"],
        "folders": ["a/empty", "z/empty"],
    });
    assert_fields(&result["changes"], changes);
    assert!(scratch.run(&["--session", "f", "undo"]).status.success());
    assert_eq!(in_fork(&scratch, list), before);
}

#[test]
fn with_the_setting_off_no_call_is_trapped() {
    let scratch = Scratch::new();
    scratch.write("home/.tool/file", "");
    let script =
        r#"python3 -c 'import os; home = os.environ["HOME"]; os.rename(home + "/.tool", home + "/.moved")'"#;
    scratch.configure("folder_renames = false");
    assert_contains(&scratch.exec(script)["stderr"], "Invalid cross-device link");
    scratch.configure("");
    assert_eq!(scratch.exec(script)["status"], "completed");
}
