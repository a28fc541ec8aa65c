//! Nothing is lost, and nothing is left half made.

use std::process::Stdio;

use serde_json::json;

use super::repository;
use crate::support::*;

const TREE: &str = r"find . -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs md5sum";

fn layers(scratch: &Scratch) -> Vec<String> {
    let listed = scratch.shell("ls ../state/workspaces/*/layers");
    listed.lines().filter(|name| *name != "merges").map(String::from).collect()
}

#[test]
fn a_bad_name_makes_no_fork_at_all() {
    let scratch = Scratch::new();
    scratch.fork("default", "taken");
    scratch.stdout_in("used", "true");
    for (name, cause) in [
        ("../up", "not a session name"),
        ("", "not a session name"),
        ("a..b", "branch's name"),
        ("a.lock", "branch's name"),
        ("good", "twice"),
        ("default", "another name"),
        ("taken", "stockade drop taken"),
        ("used", "stockade drop used"),
    ] {
        let result = scratch.json(&["fork", "good", name]);
        assert_eq!(result["status"], "refused");
        assert_contains(&result["error"]["message"], cause);
    }
    assert_eq!(scratch.session_names(), ["default", "taken", "used"]);
    scratch.run(&["--session", "named", "ps"]);
    scratch.fork("default", "named");
    for verb in ["merge", "drop"] {
        assert_refused(&scratch.json(&[verb, "typo"]), "not_found", "There is no session typo");
    }
}

#[test]
fn a_full_disk_is_a_refusal_that_leaves_nothing() {
    let scratch = Scratch::new();
    let script = r#"head -c 6M /dev/urandom >one; head -c 6M /dev/urandom >two; "$STOCKADE" fork big
        "$STOCKADE" sessions; ls ../state/workspaces/*/layers; rm two; "$STOCKADE" fork small; exit"#;
    let output = scratch.on_small_disk("10m", script);
    assert_contains(&output.stderr, "No fork was made: the disk that holds Stockade's state is full");
    let lines: Vec<String> =
        (&output.stdout).text().lines().map(|line| line.split(' ').next().unwrap().into()).collect();
    assert_eq!(lines, ["SESSION", "default", "Forked"]);
}

#[test]
fn drop_ends_its_jobs_and_frees_its_space_but_unmerged_work_needs_force() {
    let scratch = repository("echo target >.gitignore; head -c 3M /dev/urandom >big");
    assert_fields(&scratch.json(&["fork", "work", "clean"]), json!({"forks": ["work", "clean"]}));
    scratch.stdout_in("clean", "mkdir target; touch target/built big; git status");
    let start = json!({"cmd": "head -c 2M /dev/zero >new; echo up; exec sleep 600", "background": true, "wait_for": "up"});
    scratch.call_with(&["--session", "work"], "exec_command", start);
    let listed = &scratch.json(&["sessions"])["sessions"][2];
    assert_fields(listed, json!({"name": "work", "parent": "default", "image": null, "live_jobs": 1}));
    assert!(listed["bytes"].as_u64() > Some(2 << 20));

    assert_refused(
        &scratch.json(&["drop", "clean", "work"]),
        "conflict",
        "work has work that is not merged: added new.",
    );
    assert_eq!(scratch.json(&["sessions"])["sessions"][2]["live_jobs"], 1);
    assert_fields(&scratch.json(&["drop", "clean"]), json!({"dropped": ["clean"]}));
    let keeper = scratch.shell("cat ../state/workspaces/*/sessions/work/keeper.pid").trim().parse().unwrap();
    assert!(scratch.json(&["drop", "--force", "work"])["bytes"].as_u64() > Some(2 << 20));
    await_found("the keeper's end", || {
        (!is_called(keeper, "stockade-keeper")
            || scratch.shell(&format!("ps -o stat= {keeper}; true")).starts_with('Z'))
        .then_some(())
    });
    assert_eq!(scratch.session_names(), ["default"]);

    assert_fields(&scratch.json(&["fork", "again"]), json!({"copied_files": 0}));
    scratch.json(&["drop", "again"]);
    assert!(scratch.json(&["gc"])["bytes"].as_u64() > Some(3 << 20));
    assert_eq!(layers(&scratch), [""; 0]);
}

#[test]
fn gc_keeps_every_fork_even_once_its_parent_and_the_workspace_are_gone() {
    let scratch = Scratch::new();
    scratch.write("workspace/file", "host\n");
    scratch.fork("default", "one");
    scratch.stdout_in("one", "echo one >>file");
    scratch.fork("one", "two");
    scratch.stdout_in("two", "echo two >>file");
    scratch.json(&["drop", "--force", "one"]);
    scratch.json(&["--session", "two", "gc", "--all"]);
    scratch.kill_processes_of("two");
    scratch.shell(r#"touch -d '30 days ago' ../state/workspaces/*/sessions/*/{counter,session.json}; mv ../workspace ../moved; cd ../outside; "$STOCKADE" gc --all"#);
    std::fs::rename(scratch.path("moved"), scratch.path("workspace")).unwrap();

    assert_eq!(scratch.stdout_in("two", "cat file"), "host\none\ntwo\n");
    assert_refused(&scratch.json(&["drop", "two"]), "conflict", "not merged");
    assert_fields(&scratch.json(&["merge", "two"]), json!({"status": "completed"}));
    assert_eq!(scratch.read("workspace/file"), "host\none\ntwo\n");
}

#[test]
fn later_forks_copy_only_what_has_changed_and_each_keeps_its_own_instant() {
    let mut random = fastrand::Rng::with_seed(7);
    let scratch = Scratch::new();
    let mut step = || {
        let mut path = || {
            (0..random.usize(1..4)).map(|_| random.choice(["a", "b"]).unwrap()).collect::<Vec<_>>().join("/")
        };
        let (one, other, number) = (path(), path(), random.u32(..));
        let actions = [
            format!("echo {number} >>{one}"),
            format!("rm -rf {one}; mkdir -p {one}; echo {number} >{one}/b"),
            format!("mkdir -p {one}/a; echo {number} >{one}/{}", number % 5),
            format!("rm -rf {one}"),
            format!("rm -rf {one}; echo {number} >{one}"),
            format!("rm -rf {one}; ln -s nowhere {one}"),
            format!("cp -aT {one} {other}"),
            format!("chmod 750 {one}"),
        ];
        format!("({}) 2>/dev/null; ", actions[number as usize % actions.len()])
    };
    // Enough to pass the most layers that a stack may have, by forks of the host, of one fork, and of each other.
    let mut expected = Vec::new();
    for round in 0..120 {
        let parent = match round {
            0..40 => "default".into(),
            40..80 => "f39".into(),
            _ => format!("f{}", round - 1),
        };
        let script = format!("{}{}echo {round} >round; {TREE}", step(), step());
        let tree = (&scratch.run(&["--session", &parent, "run", "-c", &script]).stdout).text();
        scratch.fork(&parent, &format!("f{round}"));
        expected.retain(|(name, _)| *name != parent);
        expected.extend([(parent.clone(), tree.clone()), (format!("f{round}"), tree)]);
        if round >= 80 {
            scratch.kill_processes_of(&parent);
        }
    }
    scratch.json(&["gc"]);
    for (name, tree) in expected.iter().skip(1).step_by(2) {
        let output = scratch.run(&["--session", name, "run", "-c", TREE]);
        assert_eq!(
            ((&output.stdout).text(), (&output.stderr).text()),
            (tree.clone(), String::new()),
            "{name}"
        );
        scratch.kill_processes_of(name);
    }
    scratch.shell("mkdir many; touch many/{1..200}");
    scratch.fork("default", "all");
    scratch.shell("echo >many/7");
    assert_fields(&scratch.json(&["fork", "one-more"]), json!({"copied_files": 1}));
}

#[test]
fn a_fork_that_is_killed_leaves_no_session_and_the_next_clears_up() {
    let scratch = Scratch::new();
    scratch.shell("touch $(seq 5000)");
    let mut fork = scratch.stockade(&["fork", "one"]).stdout(Stdio::null()).spawn().unwrap();
    await_found("the copy to begin", || {
        (!scratch.shell("ls ../state/workspaces/*/layers/*/1 2>&-; true").is_empty()).then_some(())
    });
    fork.kill().and_then(|()| fork.wait()).unwrap();
    if scratch.session_names() == ["default"] {
        scratch.fork("default", "one");
    }
    assert_eq!(scratch.stdout_in("one", "ls | wc -l"), "5001\n");
    assert!(!layers(&scratch).iter().any(|name| name.starts_with("draft")));
}

#[test]
fn a_merge_that_is_killed_is_taken_back_without_another_call() {
    let scratch = Scratch::new();
    scratch.shell("for file in $(seq 1500); do echo old >$file; done; rm held");
    scratch.fork("default", "one");
    scratch.stdout_in("one", "for file in *; do rm $file; echo new >$file; done");
    let mut merge = scratch.stockade(&["merge", "one"]).stdout(Stdio::null()).spawn().unwrap();
    await_found("the first new file", || (scratch.read("workspace/1") == "new\n").then_some(()));
    merge.kill().and_then(|()| merge.wait()).unwrap();

    let journal = scratch.history_folder().join("journal");
    await_found("the journal's end", || (!journal.exists()).then_some(()));
    let left = scratch.shell("ls -A | wc -l; cat * | sort -u");
    assert!(left == "1500\nold\n" || left == "1500\nnew\n", "{left}");
    assert_eq!(scratch.json(&["drop", "one"])["status"] == "refused", left.contains("old"));
    scratch.json(&["merge", "one"]);
    assert_eq!(scratch.shell("cat * | sort -u"), "new\n");
}

#[test]
fn what_this_user_cannot_read_is_named_and_never_becomes_a_change() {
    let scratch = Scratch::new();
    let script = r#"mkdir closed listed; touch closed/in listed/in sealed own; chmod 0 closed sealed; chmod 444 listed
        as_user() { unshare -U --map-user=1234 --map-group=1234 "$STOCKADE" "$@"; }
        as_user fork one; chmod 700 closed listed; "$STOCKADE" --session one run -- chmod 200 own; as_user --session one fork two"#;
    let output = scratch.command("bash").args(["-c", script]).output().unwrap();
    assert_contains(&output.stderr, "cannot read these, so the fork has empty ones: closed, listed, sealed.");
    assert_contains(&output.stderr, "/own: this user cannot read it");
    assert_eq!(scratch.session_names(), ["default", "one"]);
}

/// `scripts/test reflinks` mounts such a file system there.
#[test]
#[ignore = "it needs a file system with reflinks"]
fn on_a_file_system_with_reflinks_a_fork_takes_no_space_for_content() {
    let scratch = Scratch::new();
    let free = || scratch.shell("sync -f .; df --output=avail -m . | tail -1").trim().parse::<i64>().unwrap();
    scratch.shell("head -c 200M /dev/urandom >big; md5sum big >sum");
    let before = free();
    scratch.fork("default", "one");
    assert!(before - free() < 50);
    scratch.shell("dd if=/dev/zero of=big bs=1M count=1 conv=notrunc");
    assert_eq!(scratch.stdout_in("one", "md5sum -c sum"), "big: OK\n");
}

#[test]
fn a_mistyped_name_is_said_to_be_no_fork() {
    let scratch = Scratch::new();
    let warning = |name: &str| (&scratch.run(&["--session", name, "run", "--", "true"]).stderr).text();
    assert_eq!(warning("plain"), "");
    scratch.fork("default", "alpha");
    assert_eq!(["default", "plain", "alpha"].map(warning), ["", "", ""]);
    assert_contains(&warning("alpah"), "alpah is no fork");
}
