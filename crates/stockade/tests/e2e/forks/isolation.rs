//! What a fork has, and what never gets in or out.

use serde_json::json;

use super::repository;
use crate::support::*;

/// All that is in the workspace, but for the times of folders that a command has changed.
const DESCRIBE: &str = r"find . -path ./.git -prune -o -printf '%p %y %m %T@ %l\n' | sort; find . -path ./.git -prune -o -type f -size -2M -print | sort | xargs -d'\n' md5sum";

#[test]
fn it_has_everything_at_the_same_path_with_its_times() {
    let scratch = repository("echo target >.gitignore; echo one >tracked");
    scratch.shell(
        r#"echo two >>tracked; echo new >untracked; mkdir -p target/debug 'odd: a,b' closed; touch -d 2001-02-03 target/debug/old
        ln target/debug/old target/twin; ln -s "$PWD/tracked" link; mkfifo pipe; install -m 755 /bin/true tool; touch $'\xff'
        truncate -s 1G sparse; echo end >>sparse; touch closed/file; chmod 555 closed; chmod 750 .
        python3 -c 'import os; os.setxattr("tool", "user.note", b"kept"); os.setxattr("target", "user.overlay.opaque", b"y")'"#,
    );
    let script = format!(
        r#"pwd; {DESCRIBE}; git status --short; stat -c %h target/twin; tail -c 4 sparse
        python3 -c 'import os; print(os.getxattr("tool", "user.note"))'"#
    );
    let on_host = scratch.shell(&script);
    scratch.fork("default", "one");
    scratch.fork("one", "two");
    for fork in ["one", "two"] {
        let output = scratch.run(&["--session", fork, "run", "-c", &script]);
        assert_eq!((&output.stdout).text(), on_host);
    }
    let used: u64 = scratch.shell("du -sm ../state | cut -f1").trim().parse().unwrap();
    assert!(used < 50, "the holes were filled: {used} MiB");
    scratch.shell("chmod 755 closed; chmod -R u+w ../state");
}

#[test]
fn nothing_crosses_between_it_the_host_and_a_sibling() {
    let scratch = repository("echo start >file; mkdir folder; touch folder/a");
    assert_fields(&scratch.json(&["fork", "one", "two"]), json!({"forks": ["one", "two"]}));
    let before = scratch.shell(DESCRIBE);
    scratch.stdout_in("one", "echo one >>file; rm -r folder; touch new /tmp/own ~/.own; git commit -qam one; git config user.name one");
    scratch.call_with(&["--session", "one"], "write_file", json!({"path": "by/tool", "content": "x"}));
    assert_eq!(scratch.shell(DESCRIBE), before);

    // In place, as an editor may, and by a rename.
    scratch.shell("echo host >>file; echo b >b; mv b folder/a; git commit -qam host");
    let look = "cat file; ls . /tmp; test -e ~/.own; echo $?; git log --format=%s; git config user.name";
    assert_eq!(
        scratch.stdout_in(
            "two",
            "cat file folder/a; git log --format=%s; ls /tmp ~/.own 2>&- ; git config user.name"
        ),
        "start\nfirst\n/tmp:\nt\n"
    );
    assert_eq!(
        scratch.stdout_in("one", look),
        "start\none\n.:\nby\nfile\nheld\nnew\n\n/tmp:\nown\n0\none\nfirst\none\n"
    );
}

#[test]
fn each_serves_the_same_port_and_sees_only_its_own_processes() {
    let scratch = Scratch::new();
    for fork in ["one", "two"] {
        scratch.fork("default", fork);
        let serve = json!({"cmd": format!("echo {fork} >name; exec python3 -m http.server 3000"), "background": true, "wait_for_port": 3000});
        assert_fields(
            &scratch.call_with(&["--session", fork], "exec_command", serve),
            json!({"status": "running"}),
        );
    }
    for fork in ["one", "two"] {
        assert_eq!(
            scratch.stdout_in(fork, "curl -s localhost:3000/name; pgrep -c python3"),
            format!("{fork}\n1\n")
        );
    }
    scratch.fork("one", "three");
    assert_eq!(scratch.stdout_in("three", "cat name; pgrep -c python3; true"), "one\n0\n");
}

#[test]
fn a_linked_worktrees_repository_is_the_forks_own_too() {
    let scratch = repository("echo start >file");
    scratch.shell("git worktree add -q ../tree");
    let repository = "cd ../workspace; find .git -type f | sort | xargs md5sum";
    let before = scratch.shell(repository);
    let in_tree = |session: &str, script: &str| {
        let output = scratch.run(&["-C", "../tree", "--session", session, "run", "-c", script]);
        assert!(output.status.success(), "{output:?}");
        (&output.stdout).text()
    };
    assert!(scratch.run(&["-C", "../tree", "fork", "one"]).status.success());
    in_tree(
        "one",
        "echo more >>file; git commit -qam inside; git branch side; git gc -q; git config user.name one",
    );
    assert_eq!(scratch.shell(repository), before);

    scratch.shell("git branch later");
    assert!(scratch.run(&["-C", "../tree", "--session", "one", "fork", "two"]).status.success());
    assert_eq!(
        in_tree("two", "git log --format=%s; git branch --format='%(refname:short)'"),
        "inside\nfirst\nmain\nside\ntree\n"
    );
}

#[test]
fn it_has_its_parents_home_wherever_the_state_folder_is() {
    for (state, reads) in [("state", "host"), ("home/.local/state/stockade", "host"), ("state", "strict")] {
        let scratch = Scratch::new();
        let state = scratch.path(state);
        let scratch = scratch.with_state(state);
        scratch.configure(&format!("reads = '{reads}'"));
        for file in [".tool/gone", ".ssh/id_rsa"] {
            scratch.write(&format!("home/{file}"), "host\n");
        }
        scratch.stdout("mkdir -p ~/.tool ~/.cache; echo parent >~/.tool/own; echo cached >~/.cache/x; rm -f ~/.tool/gone");
        scratch.fork("default", "one");
        scratch.stdout("echo later >~/.tool/own");
        scratch.stdout_in("one", "echo one >>~/.tool/own");
        scratch.fork("one", "two");
        scratch.stdout_in("one", "rm ~/.cache/x");

        let look = "cat ~/.tool/* ~/.cache/x ~/.ssh/id_rsa 2>&-; true";
        assert_eq!(
            ["default", "one", "two"].map(|session| scratch.stdout_in(session, look)),
            ["later\ncached\n", "parent\none\n", "parent\none\ncached\n"]
        );
        let read = |path: &str| scratch.call_with(&["--session", "two"], "read_file", json!({"path": path}));
        assert_contains(&read("~/.tool/own")["text"], "parent\none");
        assert_eq!(read("~/.tool/gone")["status"], "refused");
        if reads == "host" {
            scratch.write("home/.later", "the host's home is live\n");
            assert_eq!(scratch.stdout_in("two", "cat ~/.later"), "the host's home is live\n");
        }
    }
}

#[test]
fn no_job_runs_outside_the_sandbox_and_nobody_is_asked() {
    let scratch = Scratch::new();
    scratch.fork("default", "one");
    let escalated = json!({"cmd": "touch ran", "sandbox_permissions": "require_escalated", "justification": "-", "yield_time_ms": 50});
    for (flags, request) in [(&["--mode", "full-access"][..], json!({"cmd": "touch ran"})), (&[], escalated)]
    {
        let result = scratch.call_with(&[&["--session", "one"], flags].concat(), "exec_command", request);
        assert_refused(&result, "not_permitted", "one is a fork");
    }
    assert_contains(&scratch.run(&["approvals"]).stdout, "Nothing waits");
    let flags = ["--session", "one", "--mode", "full-access"];
    assert_eq!(
        scratch.call_with(&flags, "write_file", json!({"path": "ran", "content": ""}))["status"],
        "completed"
    );
    scratch.configure("backend = 'landlock'");
    assert_refused(&scratch.exec_in("one", "touch ran"), "sandbox_unavailable", "Remove that setting");
    assert_refused(&scratch.json(&["fork", "two"]), "sandbox_unavailable", "Remove that setting");
    assert!(!scratch.path("workspace/ran").exists());
}

#[test]
fn without_user_namespaces_it_is_refused_with_the_fix() {
    let scratch = Scratch::new();
    scratch.fork("default", "old");
    let script = r#"echo 0 >/proc/sys/user/max_user_namespaces; "$STOCKADE" fork new; "$STOCKADE" --session old run -- touch ran"#;
    let output = scratch.command("unshare").args(["-Ur", "sh", "-c", script]).output().unwrap();
    assert_eq!((&output.stderr).text().matches("Allow user namespaces").count(), 2, "{output:?}");
    assert!(!scratch.path("workspace/ran").exists());
    assert_eq!(scratch.session_names(), ["default", "old"]);
}

#[test]
fn the_hosts_present_policy_holds_in_it_and_hidden_files_are_never_copied() {
    let scratch = repository(
        "echo hunter2-secret >.env; echo plain >later; echo \"deny = ['read:.env']\" >stockade.toml",
    );
    scratch.fork("default", "one");
    assert_eq!(scratch.shell("grep -rl hunter2-secret ../state; true"), "");
    let attempts =
        "cat .env later; echo >>stockade.toml && echo wrote; echo >.git/hooks/pre-commit && echo wrote; true";
    assert_eq!(scratch.stdout_in("one", attempts), "plain\n");

    scratch.write("workspace/stockade.toml", "deny = ['read:.env', 'read:later']");
    assert_eq!(scratch.stdout_in("one", attempts), "");
    assert_refused(
        &scratch.call_with(&["--session", "one"], "read_file", json!({"path": "later"})),
        "not_permitted",
        "deny",
    );

    let granted = scratch.call_with(
        &["--session", "one", "--allow", "write:made/"],
        "exec_command",
        json!({"cmd": "mkdir -p made"}),
    );
    assert_fields(&granted, json!({"status": "completed"}));
    assert!(!scratch.path("workspace/made").exists());
}

#[test]
fn what_a_parent_has_planted_steers_no_rule_in_its_fork() {
    let scratch = repository("git remote add origin ../outside/mine");
    scratch.configure(
        "[[rules]]\nprefix = ['git', 'push']\ndecision = 'allow'\npermissions = ['write:../outside']",
    );
    let decision = |session: &str| {
        scratch.json(&[
            "--session",
            session,
            "check",
            "--permission",
            "write:../outside",
            "-c",
            "git push origin",
        ])["decision"]
            .clone()
    };
    scratch.fork("default", "clean");
    scratch.fork("default", "remote");
    scratch.stdout_in("remote", "git remote set-url origin ../outside/other");
    scratch.fork("remote", "remote-child");
    scratch.fork("default", "home");
    scratch.stdout_in("home", "git config --global core.sshCommand planted");
    scratch.fork("home", "home-child");
    let sessions = ["default", "clean", "remote", "remote-child", "home", "home-child"];
    assert_eq!(sessions.map(decision), ["allow", "allow", "ask", "ask", "ask", "ask"]);
}

#[test]
fn a_folder_that_never_rests_is_forked_and_named() {
    let scratch = Scratch::new();
    scratch.start("echo up; while :; do echo line >>log; done");
    let result = scratch.json(&["fork", "one"]);
    // On a busy machine the writer can sit out a whole pass.
    result["notes"]
        .as_array()
        .unwrap()
        .iter()
        .for_each(|note| assert_contains(note, "NOT all as of one instant: log."));
    assert_eq!(scratch.stdout_in("one", "sort -u log"), "line\n");
}

#[test]
fn it_is_of_one_instant_while_the_host_writes() {
    let scratch = Scratch::new();
    // At any instant the two hold the same number, or the first is one ahead.
    let script = "for n in $(seq 100000); do for file in a z/z; do echo $n >$file.new; mv $file.new $file; done; sleep 0.01; done";
    scratch.shell("mkdir z m; echo 0 | tee a >z/z; cd m; touch $(seq 500)");
    let mut writer = scratch.command("bash").args(["-c", script]).spawn().unwrap();
    let quiet = (0..12).filter(|round| scratch.json(&["fork", &format!("f{round}")])["notes"] == json!([]));
    let gaps: Vec<String> =
        quiet.map(|round| scratch.stdout_in(&format!("f{round}"), "echo $(($(<a) - $(<z/z)))")).collect();
    writer.kill().and_then(|()| writer.wait()).unwrap();
    assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap == "0\n" || gap == "1\n"), "{gaps:?}");
}

#[test]
fn a_write_through_a_mapping_reaches_the_next_fork() {
    let scratch = Scratch::new();
    scratch.write(
        "outside/map.py",
        "import mmap, os
file = open('data', 'w+b'); file.truncate(4096); mapped = mmap.mmap(file.fileno(), 0)
for word in ['old', 'new']:
    mapped[:3] = word.encode(); os.system(f'$STOCKADE fork {word}')",
    );
    scratch.shell("python3 ../outside/map.py");
    assert_eq!(["old", "new"].map(|fork| scratch.stdout_in(fork, "head -c 3 data")), ["old", "new"]);
}

#[test]
fn git_finds_a_repository_that_lies_above_it() {
    let scratch = repository("mkdir package; touch package/stockade.toml");
    let script = r#"cd package; "$STOCKADE" fork one >&2; "$STOCKADE" --session one run -c 'touch new; git status --short'"#;
    assert_eq!(scratch.shell(script), "?? new\n");
}
