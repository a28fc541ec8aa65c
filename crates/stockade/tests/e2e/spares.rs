//! A shell that was started ahead of its call must be no different from a fresh one.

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
