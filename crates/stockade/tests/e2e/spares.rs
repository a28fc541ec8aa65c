//! A sandbox and a shell that were prepared ahead of their call must be no different from a fresh one.

use serde_json::json;

use crate::support::*;

/// The shells that wait: the keeper's children are its supervisors, and then come their reapers and the shells.
pub fn waiting_shells(scratch: &Scratch) -> Vec<i32> {
    let below = children(scratch.keeper()).into_iter().flat_map(children).flat_map(children);
    let waits =
        |pid: &i32| std::fs::read_link(format!("/proc/{pid}/fd/0")).is_ok_and(|input| input.ends_with("cue"));
    below.filter(waits).collect()
}

/// Returns once a call has been served by a shell that was started ahead, and another such shell waits.
fn warm(scratch: &Scratch) {
    // A sandbox is also thrown away for what happens on the host, and for the folders that a first call makes.
    await_found("a shell that is started ahead and then used", || {
        scratch.stdout("true");
        let shells = await_shells(scratch);
        let own_pid = |pid: &i32| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            Some(status.lines().find(|line| line.starts_with("NSpid:"))?.rsplit('\t').next()?.to_owned())
        };
        let pids: Vec<String> = shells.iter().filter_map(own_pid).collect();
        pids.contains(&scratch.stdout("printf $$")).then_some(())
    });
    await_shells(scratch);
}

fn await_shells(scratch: &Scratch) -> Vec<i32> {
    await_found("a waiting shell", || Some(waiting_shells(scratch)).filter(|shells| !shells.is_empty()))
}

#[test]
fn it_shows_a_script_what_a_fresh_one_does() {
    for ending in ["", " | sort"] {
        let scratch = Scratch::new();
        let script = format!(
            "{{ echo $? $- $LINENO $PWD; umask; cat; compgen -v; env; trap; ulimit -a; }}{ending}; nope"
        );
        let run = || {
            let mut result = scratch.call("exec_command", json!({"cmd": script, "stdin": "input\n"}));
            (result["stdout"].take(), result["stderr"].take(), result["exit_code"].take())
        };
        let fresh = run();
        assert_eq!(fresh.2, 127);
        for _ in 0..3 {
            warm(&scratch);
            assert_eq!(run(), fresh);
        }
    }
}

#[test]
fn it_is_used_by_a_like_call_and_by_no_other() {
    let scratch = Scratch::new();
    scratch.stdout("mkdir inner");
    for (arguments, expected) in [
        (json!({"cmd": "echo $NEW", "env": ["NEW=1"]}), "1\n"),
        (json!({"cmd": "basename $PWD", "workdir": "inner"}), "inner\n"),
        (json!({"argv": ["sh", "-c", "pgrep -c -P $PPID"]}), "1\n"),
    ] {
        warm(&scratch);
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

#[test]
fn a_prepared_sandbox_is_thrown_away_when_what_it_was_built_from_changes() {
    let scratch = Scratch::new();
    scratch.shell("git init -q; echo one >notes; echo old >../home/.netrc");
    for (on_host, attempt) in [
        ("mkdir ~/.aws; echo key >~/.aws/credentials", "cat ~/.aws/credentials"),
        ("echo new >~/new; mv ~/new ~/.netrc", "cat ~/.netrc"),
        ("mv .git/hooks old-hooks; mkdir .git/hooks", "touch .git/hooks/pre-commit"),
        ("git config user.name someone", "test -z \"$(git config user.name)\" || test ! -L .git/config"),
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
    let mut run = || server.call("exec_command", json!({"cmd": "echo ran"}));
    warm(&scratch);
    assert_fields(&run(), json!({"stdout": "ran\n"}));
    await_shells(&scratch);
    let set_mode = |mode: u32| rustix::fs::chmod(&workspace, mode.into()).unwrap();
    set_mode(0o600);
    let result = run();
    set_mode(0o700);
    assert_fields(&result, json!({"stdout": null}));
    assert_contains(&result["text"], "Permission denied");
    assert_fields(&run(), json!({"stdout": "ran\n"}));
}

#[test]
fn a_spare_whose_folder_was_removed_makes_another() {
    let scratch = Scratch::new();
    warm(&scratch);
    let drafts = scratch.session_folder().join("drafts");
    let is_made = |draft: std::fs::DirEntry| draft.path().join("record.next").exists();
    await_found("the next job's folder", || {
        std::fs::read_dir(&drafts).unwrap().flatten().any(is_made).then_some(())
    });
    std::fs::remove_dir_all(drafts).unwrap();
    assert_eq!(scratch.stdout("echo ran"), "ran\n");
}

#[test]
fn a_job_leaves_nothing_in_its_sandbox_for_the_next() {
    let scratch = Scratch::new();
    let look = "stat -c '%n %a' /dev/* /dev/pts/* /dev/.job/*; wc -c </dev/.job/report; ulimit -a; nice
        cut -d' ' -f3 /proc/self/autogroup; cat /proc/self/oom_score_adj
        cut -d' ' -f5,6 /proc/self/mountinfo | sort";
    scratch.stdout("true");
    let fresh = scratch.stdout(look);
    for meddling in [
        "echo 0 1 1 >>/dev/.job/report; printf 000 >/dev/.job/cue",
        "chmod 0 /dev/.job/report",
        "chmod 700 /dev/pts/ptmx",
        "prlimit --pid $PPID --nofile=50:50",
        "renice -n 5 -p $PPID; true",
        "echo 19 >/proc/self/autogroup; true",
        "echo 500 >/proc/$PPID/oom_score_adj; true",
        "kill -STOP $PPID",
        "touch /dev/mine; echo 'echo planted' >/dev/.job/start; true",
    ] {
        warm(&scratch);
        assert_fields(&scratch.exec(meddling), json!({"status": "completed"}));
        for _ in 0..3 {
            assert_eq!(scratch.stdout(look), fresh, "after {meddling}");
        }
    }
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

#[test]
fn a_job_is_not_charged_for_the_cpu_time_of_those_before_it() {
    let scratch = Scratch::new();
    scratch.configure("limits.cpu = '1s'");
    let burn = json!({"argv": ["python3", "-c", "import os, time\nwhile time.process_time() < 0.4: pass\nprint(os.getppid())"]});
    let mut reapers = Vec::new();
    await_found("four jobs in one sandbox", || {
        let mut result = scratch.call("exec_command", burn.clone());
        assert_fields(&result, json!({"status": "completed"}));
        reapers.push(result["stdout"].take());
        (reapers.iter().filter(|reaper| Some(*reaper) == reapers.last()).count() == 4).then_some(())
    });
}

#[test]
fn it_shows_a_cache_as_it_is_now_even_after_a_live_job_has_looked_there() {
    let scratch = Scratch::new();
    scratch.write("home/.cache/tool/replaced", "old\n");
    warm(&scratch);
    scratch.start("cat ~/.cache/tool/{replaced,new} 2>/dev/null; read");
    scratch.shell("cd ~/.cache/tool; echo one >draft; mv draft replaced; echo two >new");
    assert_eq!(scratch.stdout("cat ~/.cache/tool/{replaced,new}"), "one\ntwo\n");
}
