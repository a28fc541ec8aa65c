//! A sandbox and a shell that were prepared ahead of their call must be no different from a fresh one.

use serde_json::json;

use crate::support::*;

/// Returns once the next shell waits: the keeper's child is its supervisor, and then come init and the shell.
fn waiting_shell(scratch: &Scratch) -> i32 {
    let children = |pid: i32| {
        let list = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
        list.split_whitespace().flat_map(str::parse).collect::<Vec<i32>>()
    };
    let is_bash =
        |pid: &i32| std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "bash\n");
    let find = || children(scratch.keeper()).into_iter().flat_map(children).flat_map(children).find(is_bash);
    std::iter::repeat_with(find).flatten().next().unwrap()
}

#[test]
fn it_shows_a_script_what_a_fresh_one_does() {
    for ending in ["", " | sort"] {
        let scratch = Scratch::new();
        let script = format!(
            "{{ echo $$ $? $- $LINENO $PWD; umask; cat; compgen -v; env; trap; ulimit -a; }}{ending}; nope"
        );
        let run = || {
            let mut result = scratch.call("exec_command", json!({"cmd": script, "stdin": "input\n"}));
            (result["stdout"].take(), result["stderr"].take(), result["exit_code"].take())
        };
        let fresh = run();
        for _ in 0..3 {
            waiting_shell(&scratch);
            assert_eq!(run(), fresh);
        }
    }
}

#[test]
fn it_is_used_by_a_like_call_and_by_no_other() {
    let scratch = Scratch::new();
    scratch.stdout("mkdir inner");
    // A spare is also thrown away for what happens on the host, and for the folders that a first call makes.
    let is_used = |_| {
        let shell = waiting_shell(&scratch);
        let job = scratch.start("echo begun; read line");
        let is_alive = std::fs::read_link(format!("/proc/{shell}/cwd")).is_ok();
        scratch.call("stop_command", json!({"job_id": job}));
        is_alive && std::fs::read_link(format!("/proc/{shell}/cwd")).is_err()
    };
    assert!((0..10).any(is_used));

    for (arguments, expected) in [
        (json!({"cmd": "echo $NEW", "env": ["NEW=1"]}), "1\n"),
        (json!({"cmd": "basename $PWD", "workdir": "inner"}), "inner\n"),
        (json!({"argv": ["pgrep", "-c", "bash"]}), "0\n"),
    ] {
        waiting_shell(&scratch);
        assert_fields(&scratch.call("exec_command", arguments), json!({"stdout": expected}));
        assert_eq!(scratch.stdout("echo ${NEW-unset}"), "unset\n");
    }
}

#[test]
fn a_file_that_bash_reads_as_it_starts_runs_only_within_a_call() {
    let scratch = Scratch::new();
    for word in ["one", "two", "three"] {
        scratch.write("workspace/start.sh", format!("echo {word} >>started"));
        scratch.call("exec_command", json!({"cmd": "true", "env": ["BASH_ENV=./start.sh"]}));
    }
    assert_eq!(scratch.read("workspace/started"), "one\ntwo\nthree\n");
}

/// Returns once a spare has been built from a template.
fn warm(scratch: &Scratch) {
    let is_warm = |_| {
        scratch.stdout("true");
        waiting_shell(scratch);
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", scratch.keeper())).unwrap().flatten();
        let targets = descriptors.filter_map(|fd| std::fs::read_link(fd.path()).ok());
        // The other is that of the session's caches.
        targets.filter(|target| target.to_string_lossy().starts_with("mnt:")).count() == 2
    };
    assert!((0..200).any(is_warm));
}

#[test]
fn a_prepared_sandbox_is_thrown_away_when_what_it_was_built_from_changes() {
    let scratch = Scratch::new();
    scratch.shell("git init -q; echo one >notes; echo old >../home/.netrc");
    for (on_host, attempt) in [
        ("mkdir ~/.aws; echo key >~/.aws/credentials", "cat ~/.aws/credentials"),
        ("echo new >~/new; mv ~/new ~/.netrc", "cat ~/.netrc"),
        ("mv .git/hooks old-hooks; mkdir .git/hooks", "touch .git/hooks/pre-commit"),
        ("git config user.name someone", "echo >>.git/config"),
        ("echo 'deny = [\"read:notes\"]' >~/.config/stockade/config.toml", "cat notes"),
        ("echo \"mode = 'read-only'\" >stockade.toml", "touch new"),
    ] {
        warm(&scratch);
        scratch.shell(on_host);
        assert_fields(&scratch.exec(attempt), json!({"status": "failed", "stdout": null}));
    }
}

#[test]
fn a_waiting_shell_is_not_left_in_a_workspace_that_can_no_longer_be_entered() {
    let scratch = Scratch::new();
    let (mut server, workspace) = (Server::start(&scratch), scratch.path("workspace"));
    let mut status = || server.call("exec_command", json!({"cmd": "true"}))["status"].take();
    assert_eq!(status(), "completed");
    waiting_shell(&scratch);
    let set_mode = |mode: u32| rustix::fs::chmod(&workspace, mode.into()).unwrap();
    set_mode(0o600);
    let outcome = status();
    set_mode(0o700);
    assert_ne!(outcome, "completed");
}

#[test]
fn a_spare_whose_folder_was_removed_makes_another() {
    let scratch = Scratch::new();
    warm(&scratch);
    let drafts = scratch.session_folder().join("drafts");
    let is_made = |draft: std::fs::DirEntry| draft.path().join("record.next").exists();
    while !std::fs::read_dir(&drafts).unwrap().flatten().any(is_made) {}
    std::fs::remove_dir_all(drafts).unwrap();
    assert_eq!(scratch.stdout("echo ran"), "ran\n");
}

#[test]
fn sandboxes_from_one_template_share_nothing_that_fresh_ones_would_not() {
    let scratch = Scratch::new();
    let look = "ls -A /dev /dev/shm /dev/pts; ipcs -q; cut -d' ' -f5,6 /proc/self/mountinfo | sort";
    scratch.stdout("true");
    scratch.kill(scratch.keeper());
    let fresh = scratch.stdout(look);
    warm(&scratch);
    scratch.start("touch /dev/shm/mine /dev/mine; ipcmk -Q; read");
    warm(&scratch);
    assert_eq!(scratch.stdout(look), fresh);
}

#[test]
fn a_mount_that_the_host_has_just_made_is_seen_and_is_read_only() {
    let scratch = Scratch::new();
    let script = r#"mkdir ../outside/disk; for _ in 1 2 3 4 5; do "$STOCKADE" run -- true; done
        mount -t tmpfs none ../outside/disk; echo there >../outside/disk/file
        "$STOCKADE" run -c 'cat ../outside/disk/file; touch ../outside/disk/new'; echo $?"#;
    let mut unshare = scratch.command("unshare");
    let output =
        unshare.args(["-Urp", "--mount-proc", "--kill-child", "bash", "-c", script]).output().unwrap();
    assert_eq!((&output.stdout).text(), "there\n1\n", "{output:?}");
}
