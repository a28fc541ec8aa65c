//! Every tool, and every door, in a fork.

use serde_json::{Value, json};
use stockade::{ErrorCode, ExecCommand, Status};

use super::repository;
use crate::support::*;

const TREE: &str = r"find . -name .git -prune -o -printf '%p %y %m %l\n' | sort; find . -name .git -prune -o -type f -print | sort | xargs md5sum";

fn in_fork(scratch: &Scratch, tool: &str, arguments: Value) -> Value {
    scratch.call_with(&["--session", "one"], tool, arguments)
}

#[test]
fn the_file_tools_work_on_its_files_and_a_running_job_sees_them() {
    let scratch = repository("mkdir src; echo old >src/a; echo gone >b; ln -s \"$PWD/src/a\" link");
    scratch.fork("default", "one");
    let before = scratch.shell(TREE);
    let job = in_fork(
        &scratch,
        "exec_command",
        json!({"cmd": "cat src/a; read; cat src/a new/c; ls b", "background": true, "wait_for": "old"}),
    );

    let patch = "*** Begin Patch\n*** Add File: new/c\n+made\n*** Delete File: b\n*** End Patch";
    assert_fields(
        &in_fork(&scratch, "apply_patch", json!({"patch": patch}))["changes"],
        json!({"added": ["new/c"], "deleted": ["b"]}),
    );
    let edited = in_fork(&scratch, "edit_file", json!({"path": "link", "old": "old", "new": "edited"}));
    assert_fields(&edited["changes"], json!({"modified": ["src/a"]}));
    assert_contains(&in_fork(&scratch, "read_file", json!({"path": "link"}))["text"], "edited");
    assert_refused(&in_fork(&scratch, "read_file", json!({"path": "b"})), "not_found", "b does not exist");
    assert_contains(
        &in_fork(&scratch, "search_files", json!({"pattern": "made|edited|gone"}))["text"],
        "new/c:1:made\nsrc/a:1:edited\n",
    );

    let ended = in_fork(
        &scratch,
        "write_stdin",
        json!({"job_id": job["job_id"], "eof": true, "wait_mode": "completion"}),
    );
    assert_fields(&ended, json!({"stdout": "edited\nmade\n", "exit_code": 2}));
    assert_eq!(scratch.shell(TREE), before);
}

#[test]
fn a_workdir_and_a_context_may_be_where_only_it_has_a_folder() {
    let scratch = repository("mkdir old; touch old/a");
    scratch.fork("default", "one");
    scratch.stdout_in("one", "mkdir new; rm -r old");
    assert_contains(
        &in_fork(&scratch, "exec_command", json!({"cmd": "pwd", "workdir": "new"}))["stdout"],
        "/new\n",
    );
    assert_refused(
        &in_fork(&scratch, "exec_command", json!({"cmd": "pwd", "workdir": "old"})),
        "invalid_workdir",
        "does not exist",
    );
    in_fork(&scratch, "exec_command", json!({"cmd": "cd new", "context": "c"}));
    assert_contains(
        &in_fork(&scratch, "exec_command", json!({"cmd": "pwd", "context": "c"}))["stdout"],
        "/new\n",
    );
}

#[test]
fn each_command_is_reported_as_outside_a_fork_and_undone() {
    let scripts = [
        "echo more >>src/deep/a; chmod 755 top; touch src/b",
        "rm -r src",
        "rm -r src; mkdir -p src/deep; echo A >src/deep/a; echo new >src/new",
        "rm -r src; echo file >src; rm top; mkdir top; touch top/in",
        "mv top src/top; ln -s src top; chmod 700 src/deep",
        "sed -i s/A/B/ src/deep/a; sed -i s/B/A/ src/deep/a; mkdir -p empty/folder",
        "echo edit >>dist/tracked",
        "git rm -q dist/tracked",
        "rm -r lib",
    ];
    let setup = "mkdir -p src/deep dist lib/cache; echo A >src/deep/a; echo B >src/b; echo top >top; printf 'dist\ncache\n' >.gitignore
        echo t >dist/tracked; git add -f dist/tracked; touch lib/code lib/cache/x";
    for script in scripts {
        let scratch = repository(setup);
        scratch.fork("default", "one");
        let before = scratch.stdout_in("one", TREE);
        let (inside, outside) = (scratch.exec_in("one", script), scratch.exec(script));
        assert_eq!(inside["changes"], outside["changes"], "{script}");
        assert!(
            inside["not_covered"] == outside["not_covered"] || script.contains("dist"),
            "{script}: {inside}"
        );
        assert_eq!(scratch.stdout_in("one", TREE), scratch.stdout(TREE), "{script}");

        let change = json!({"change_id": inside["change_id"]});
        assert_fields(&in_fork(&scratch, "undo_changes", change), json!({"status": "completed"}));
        let lost = if script.contains("lib") { "cache" } else { "\0" };
        let kept = |tree: &str| {
            tree.lines().filter(|line| !line.contains(lost)).map(String::from).collect::<Vec<_>>()
        };
        assert_eq!(kept(&scratch.stdout_in("one", TREE)), kept(&before), "{script}");
    }
}

#[test]
fn a_build_folder_is_no_change_and_a_rewind_outlasts_the_processes() {
    let scratch = repository(
        "echo target >.gitignore; mkdir -p target src; touch target/CACHEDIR.TAG; echo 0 | tee src/a src/b >src/c",
    );
    scratch.fork("default", "one");
    let before = scratch.stdout_in("one", TREE);
    scratch.stdout_in("one", "echo 1 >src/a; rm src/b");
    assert_fields(&scratch.exec_in("one", "touch target/built"), json!({"changes": null}));
    scratch.kill_processes_of("one");
    assert_fields(
        &scratch.exec_in("one", "cat src/a; rm -r src target/built")["changes"],
        json!({"deleted": ["src/a", "src/c"]}),
    );
    assert_fields(&in_fork(&scratch, "undo_changes", json!({"to": 0})), json!({"status": "completed"}));
    assert_eq!(scratch.stdout_in("one", TREE), before);
    assert_contains(&scratch.run(&["changes"]).stdout, "No changes");
}

#[test]
fn a_file_tool_plants_nothing_that_git_would_obey() {
    let scratch = repository("touch file");
    scratch.fork("default", "one");
    scratch.stdout_in("one", "mkdir .git/rebase-merge");
    let result = in_fork(
        &scratch,
        "write_file",
        json!({"path": ".git/rebase-merge/git-rebase-todo", "content": "exec true\n"}),
    );
    assert_contains(&result["text"], "it was disarmed");
    assert_eq!(scratch.stdout_in("one", "cat .git/rebase-merge/*"), "# disarmed: exec true\n");
}

#[test]
fn the_store_pulls_into_it_and_pushes_from_it() {
    let scratch = Scratch::new();
    scratch.fork("default", "one");
    scratch.shell(r#"echo in >../outside/in; "$STOCKADE" store put ../outside/in in; "$STOCKADE" --session one store pull"#);
    assert_eq!(scratch.stdout_in("one", "cat storage/in; echo out >storage/out"), "in\n");
    assert_eq!(
        scratch.shell(r#""$STOCKADE" --session one store push >&2; "$STOCKADE" store get out"#),
        "out\n"
    );
    assert!(!scratch.path("workspace/storage").exists());
}

#[test]
fn an_mcp_server_works_in_a_new_fork_and_never_falls_back_on_the_host() {
    let scratch = Scratch::new();
    let mut server = Server::start_with(&scratch, &["mcp", "--structured", "--fork"]);
    let name = scratch.session_names().into_iter().find(|name| name != "default").unwrap();
    let written = server.call("write_file", json!({"path": "file", "content": "by the agent"}));
    assert_contains(&written["text"], &format!("`stockade merge {name}`"));
    assert!(!scratch.path("workspace/file").exists());

    assert_fields(&scratch.json(&["merge", &name]), json!({"status": "completed"}));
    assert_fields(&scratch.json(&["drop", &name]), json!({"dropped": [name]}));
    for (tool, arguments) in
        [("exec_command", json!({"cmd": "rm file"})), ("write_file", json!({"path": "file", "content": ""}))]
    {
        assert_refused(&server.call(tool, arguments), "not_found", "has been dropped");
    }
    assert_eq!(
        (scratch.read("workspace/file"), scratch.session_names()),
        ("by the agent".into(), vec!["default".to_owned()])
    );
    assert_contains(&scratch.run(&["mcp", "--fork"]).stderr, "Working in the fork fork-");
}

#[test]
fn the_library_forks_merges_and_drops() {
    let scratch = Scratch::new();
    let host = crate::library::open(&scratch);
    let (fork, made) = host.fork("one").unwrap();
    assert_eq!((fork.session(), &*made.parent), ("one", "default"));
    fork.exec_command(ExecCommand::script("echo new >file")).unwrap();
    assert_eq!(host.sessions().unwrap()[1].parent.as_deref(), Some("default"));
    assert_eq!(host.drop_session("one", false).unwrap_err().code, ErrorCode::Conflict);
    assert_eq!(host.check_merge("one").unwrap().changes.unwrap().added, ["file"]);
    assert!(!scratch.path("workspace/file").exists());

    assert_eq!(host.merge("one").unwrap().status, Status::Completed);
    host.drop_session("one", false).unwrap();
    assert_eq!(fork.exec_command(ExecCommand::script("rm file")).unwrap_err().code, ErrorCode::NotFound);
    assert_eq!(scratch.read("workspace/file"), "new\n");
}
