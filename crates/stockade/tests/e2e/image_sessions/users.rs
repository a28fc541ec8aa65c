//! The image's other users. Each test checks what holds for whoever runs it, with real users or without.

use super::*;

/// All in the scratch folder, but for the state, that is not wholly the tester's.
fn strays(scratch: &Scratch) -> String {
    scratch.shell(r#"find . ../outside ! \( -uid "$(id -u)" -gid "$(id -g)" \) | sort"#)
}

#[test]
fn owners_and_su_are_real_or_else_succeed_and_status_says_so() {
    let scratch = in_image();
    let script =
        "touch /f; chown bob:bob /f; stat -c %U /f /home/bob; su bob -c 'id -un; touch /etc/x 2>&1 | wc -l'";
    assert_eq!(
        scratch.stdout("su bob -c 'cat /etc/hosts /etc/resolv.conf >/dev/null && echo read >/dev/stdout'"),
        "read\n"
    );
    if has_real_users(&scratch) {
        assert_eq!(scratch.stdout(script), "bob\nbob\nbob\n1\n");
    } else {
        assert_eq!(scratch.stdout(script), "root\nroot\nroot\n0\n");
        let status = scratch.call("sandbox_status", json!({}));
        assert_contains(&status["text"], "users: they are not real");
        assert_contains(&status["text"], "Then start a new session");
    }
}

#[test]
fn no_file_on_the_host_is_left_to_another_user() {
    let scratch = in_image();
    scratch.shell("git init -q; echo ignored >.gitignore");
    let script = "mkdir -p ignored/deep; touch a ../outside/b; chown -R bob:bob a ignored ../outside/b; chmod 700 ignored
        su bob -c 'umask 077; mkdir ignored/deep/c; cp /bin/busybox ignored/deep/c/d; chmod u+s ignored/deep/c/d; ln -s / ignored/e'";
    let result = scratch.exec_allowing(&scratch.permission("write", "outside"), script);
    assert_fields(&result, json!({"status": "completed"}));
    assert_eq!(strays(&scratch), "");
    if has_real_users(&scratch) {
        assert_contains(&result["text"], "are root's again");
        assert_eq!(scratch.shell("stat -c %a ignored/deep/c/d"), "700\n");
        assert_eq!(scratch.stdout("stat -c %U /home/bob"), "bob\n");
    }
    assert!(!(&scratch.exec("touch plain")["text"]).text().contains("root's again"));
}

#[test]
fn a_setgid_folder_leaves_no_stray_and_the_state_folder_keeps_its_owners() {
    let scratch = in_image();
    // Only root can give it a group that has no id inside.
    scratch.shell("mkdir shared; chgrp -f 4245 shared; chmod 2777 shared");
    let script = "touch /mine; chown bob /mine; su bob -c 'umask 077; mkdir shared/d; touch shared/d/f'; touch a z; chown bob a z";
    assert_fields(
        &scratch.exec_allowing(&scratch.permission("write", ""), script),
        json!({"status": "completed"}),
    );
    assert_eq!(scratch.shell(r#"find . ! -uid "$(id -u)""#), "");
    let expected = if has_real_users(&scratch) { "bob\nbob\n" } else { "root\nroot\n" };
    assert_eq!(scratch.stdout("stat -c %U /mine /app"), expected);
}

#[test]
fn a_server_keeps_its_files_while_it_runs_and_a_crash_leaves_none() {
    let scratch = in_image();
    let serve =
        format!("{HOLD}mkdir -p data; chown bob data; su bob -c 'touch data/file; echo up; exec sleep 600'");
    let expected = if has_real_users(&scratch) { "./data\n./data/file\n" } else { "" };
    let job = scratch.start(&serve);
    scratch.stdout("touch other; chown 7:7 other");
    assert_eq!(strays(&scratch), expected);
    assert_fields(&scratch.call("stop_command", json!({"job_id": job})), json!({"status": "canceled"}));
    assert_eq!((strays(&scratch), scratch.is_held()), ("".into(), false));

    for after_crash in [&["run", "--", "true"][..], &["drop", "default"]] {
        let job = scratch.start(&format!("rm -r data; {serve}"));
        scratch.kill(scratch.supervisor(job));
        scratch.await_supervisor(job);
        assert_eq!((strays(&scratch), scratch.is_held()), (expected.into(), false));
        assert!(scratch.run(after_crash).status.success());
        assert_eq!(strays(&scratch), "");
    }
}

#[test]
fn root_works_in_a_workspace_of_another_users_and_takes_nothing_from_them() {
    let scratch = Scratch::new();
    let image = busybox(&scratch);
    let owners = scratch.shell("echo a >theirs; echo b >third; chown -Rf 4242:4243 .; chown -f 4244:4244 third; stat -c %u:%g theirs third");
    let result = scratch.call_with(
        &["--image", &image],
        "exec_command",
        json!({"cmd": "echo more >>theirs; touch new; chown bob new"}),
    );
    assert_fields(&result, json!({"status": "completed"}));
    assert_eq!(scratch.shell("stat -c %u:%g theirs third"), owners);
    assert_eq!(scratch.shell("stat -c %u new"), scratch.shell("id -u"));
}
