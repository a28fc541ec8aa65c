//! Guards in the workspace return when the host replaces a file, and a change to what the host obeys is named.

use serde_json::{Value, json};

use crate::support::*;

fn guarded() -> Scratch {
    let scratch = Scratch::new();
    scratch.configure("deny = [\"read:.env\"]");
    scratch.shell("git init -q; echo old >.env; echo '# old' >stockade.toml");
    scratch
}

/// Starts a job that runs each line that it is given.
fn obedient(scratch: &Scratch) -> u64 {
    scratch.start("echo started; while read -r line; do eval \"$line\" 2>&-; echo done; done")
}

fn tell(scratch: &Scratch, job: u64, line: &str) -> Value {
    scratch.call("write_stdin", json!({"job_id": job, "chars": format!("{line}\n"), "wait_for": "done"}))
}

#[test]
fn a_guard_returns_however_the_host_replaces_its_file() {
    let ways = [
        "echo \"$text\" >new; mv new $file",
        "mv $file $file~; echo \"$text\" >$file; rm $file~",
        "rm $file; echo \"$text\" >$file",
    ];
    for replace in ways {
        let scratch = guarded();
        let job = obedient(&scratch);
        for round in 0..2 {
            scratch.shell(&format!(
                "text='# {round}'; for file in .env stockade.toml .git/config; do {replace}; done; rm -r .git/hooks; mkdir .git/hooks"
            ));
            let attempts =
                "cat .env; echo x >>stockade.toml; git config alias.x y; touch .git/hooks/pre-commit";
            assert_eq!(tell(&scratch, job, attempts)["stdout"], "done\n", "{replace}");
            assert_eq!(
                scratch.shell("cat stockade.toml .git/config; ls .git/hooks"),
                format!("# {round}\n# {round}\n")
            );
        }
        assert_contains(&tell(&scratch, job, "true")["text"], "alias.x");
    }
}

/// Stopping the supervisor holds the window open.
fn in_the_window(scratch: &Scratch, on_host: &str, in_job: &str) -> u64 {
    ["go", "gone"].into_iter().for_each(|gate| scratch.gate(gate));
    let job = scratch.start(&format!(
        "echo started; read <go; {in_job}; echo >gone; read; echo late >&3; echo done; read"
    ));
    let supervisor = scratch.supervisor(job);
    scratch.shell(&format!(
        "kill -STOP {supervisor}; until grep -q '^State:.T' /proc/{supervisor}/status; do :; done
        {on_host}; echo >go; read <gone; kill -CONT {supervisor}"
    ));
    job
}

#[test]
fn a_write_in_between_is_taken_back_and_reported_and_nothing_is_lost() {
    let scratch = guarded();
    let job = in_the_window(
        &scratch,
        "git config user.name Host; echo '# new' >new; mv new stockade.toml",
        "printf '[core]\\nfsmonitor = x\\n' >>.git/config; echo 'mode = \"full-access\"' >>stockade.toml; exec 3>/dev/null",
    );
    let result = tell(&scratch, job, "");
    assert_contains(&result["text"], "These settings were taken back: core.fsmonitor.");
    assert_contains(
        &result["text"],
        "The host replaced stockade.toml while this job ran, and it was written to",
    );
    assert_eq!(
        scratch.shell("git config core.fsmonitor; git config user.name; cat stockade.toml"),
        "Host\n# old\n"
    );
    assert_eq!(scratch.read("workspace/stockade.toml.disarmed"), "# new\nmode = \"full-access\"\n");
}

#[test]
fn so_is_a_later_write_to_a_file_that_was_opened_in_between() {
    let scratch = guarded();
    let job = in_the_window(&scratch, "echo '# new' >new; mv new stockade.toml", "exec 3>>stockade.toml");
    scratch.call("write_stdin", json!({"job_id": job, "yield_time_ms": 1}));
    assert_contains(&tell(&scratch, job, "")["text"], "it was written to before its guard was back");
    assert_eq!(scratch.read("workspace/stockade.toml"), "# new\n");
}

#[test]
fn the_hosts_own_edits_are_never_taken_back() {
    let scratch = guarded();
    let job = obedient(&scratch);
    let is_quiet = |result: Value| assert_fields(&result, json!({"notes": ["wait_for matched: \"done\""]}));
    for round in 0..5 {
        scratch.shell(&format!(
            "git remote add r{round} https://git.example/x; echo '# {round}' >new; mv new stockade.toml"
        ));
        is_quiet(tell(&scratch, job, "true"));
        scratch.shell("git config alias.mine log");
        tell(&scratch, job, "true");
        scratch.shell("echo '# in place' >>stockade.toml");
        is_quiet(tell(&scratch, job, "true"));
    }
    assert_eq!(
        scratch.shell("git remote | wc -l; git config alias.mine; cat stockade.toml"),
        "5\nlog\n# 4\n# in place\n"
    );
}

#[test]
fn nor_are_those_that_fall_into_the_window_of_a_job_that_writes_nothing() {
    let scratch = guarded();
    let job = obedient(&scratch);
    let supervisor = scratch.supervisor(job);
    // A call that waits for nothing has the supervisor see the job asleep.
    scratch.call("write_stdin", json!({"job_id": job, "yield_time_ms": 100}));
    scratch.shell(&format!(
        "kill -STOP {supervisor}; for name in a b c; do git config alias.$name log; done
        sed -i s/old/new/ .env stockade.toml; echo '# more' | tee -a .env stockade.toml; kill -CONT {supervisor}"
    ));
    let text = (&tell(&scratch, job, "true")["text"]).text();
    assert!(text.contains(".env") && !text.contains("review"), "{text}");
    assert_eq!(
        scratch.shell("grep -c '= log' .git/config; cat .env stockade.toml"),
        "3\nnew\n# more\n# new\n# more\n"
    );
}

#[test]
fn a_result_says_when_a_granted_file_was_replaced() {
    for file in ["outside/settings.conf", "home/.toolrc"] {
        let scratch = Scratch::new();
        scratch.write(file, "");
        scratch.configure(&format!("allow = [\"{}\"]", scratch.permission("write", file)));
        let job = obedient(&scratch);
        scratch.shell(&format!("touch ../new; mv ../new ../{file}"));
        let write = format!("echo x >>../{file}");
        assert_contains(&tell(&scratch, job, &write)["text"], "Its write: permission was for the old file");
        scratch.stdout(&write);
        assert_eq!(scratch.read(file), "x\n");
    }
}

#[test]
fn a_change_to_what_the_host_obeys_is_named_as_that_ignored_or_not() {
    const OBEYED: &str = "obeyed on the host";
    let scratch = Scratch::new();
    scratch.shell("git init -q; echo '*' >.gitignore");
    let files = ".mcp.json .claude/settings.json .codex/config.toml .gemini/settings.json opencode.json .cursor/hooks.json \
        .vscode/tasks.json .envrc .husky/pre-commit";
    for file in files.split(' ') {
        for script in [
            format!("mkdir -p $(dirname {file}); echo 1 >{file}"),
            format!("echo 2 >>{file}"),
            format!("rm {file}"),
        ] {
            let text = (&scratch.exec(&script)["text"]).text();
            assert!(text.contains(OBEYED) && text.contains(&format!("hooks: {file}.")), "{script}: {text}");
        }
        assert_contains(&scratch.call("write_file", json!({"path": file, "content": "x"}))["text"], OBEYED);
        let text = (&scratch.exec(&format!("cat {file}; touch other"))["text"]).text();
        assert!(!text.contains(OBEYED), "{text}");
    }
}
