//! Jobs, terminals, file tools, rules, limits and undo, in an image.

use std::path::Path;

use super::*;

#[test]
fn jobs_share_the_session_outlast_its_keeper_and_stop() {
    let scratch = in_image();
    let server = scratch.call(
        "exec_command",
        json!({"cmd": format!("{HOLD}httpd -f -p 80 -h /etc"), "background": true, "wait_for_port": 80}),
    );
    assert_fields(&server, json!({"status": "running"}));
    scratch.kill(scratch.keeper());
    // Counted first, since it forks for each request.
    assert_eq!(scratch.stdout("pidof httpd | wc -w; wget -qO- localhost/release"), "1\nbusybox\n");
    assert_fields(
        &scratch.call("stop_command", json!({"job_id": server["job_id"]})),
        json!({"status": "canceled"}),
    );
    assert!(!scratch.is_held());
}

#[test]
fn a_terminal_prompts_and_takes_input() {
    let scratch = in_image();
    let mut server = Server::start(&scratch);
    let shell = server.call("exec_command", json!({"cmd": "sh", "tty": true, "yield_time_ms": 60_000}));
    assert_fields(&shell, json!({"status": "running", "waiting_for_input": true}));
    let typed = json!({"job_id": shell["job_id"], "chars": "tty; exit 3\n", "wait_mode": "completion", "yield_time_ms": 60_000});
    let ended = server.call("write_stdin", typed);
    assert_fields(&ended, json!({"exit_code": 3}));
    assert_contains(&ended["text"], "/dev/pts/0");
}

#[test]
fn file_tools_see_and_change_what_commands_do() {
    let scratch = in_image();
    scratch.write("outside/data", "the host's");
    let outside = scratch.path("outside/data");
    scratch
        .stdout(&format!("ln -s /etc/release absolute; ln -s {} away; echo note >~/note", outside.display()));
    let read = |path: &str| scratch.call("read_file", json!({"path": path}));
    for (path, text) in [("/etc/release", "busybox"), ("absolute", "busybox"), ("~/note", "note")] {
        assert_contains(&read(path)["text"], text);
    }
    for path in ["away", "/etc/debian_version", "../outside/data"] {
        assert_refused(&read(path), "not_found", "does not exist");
    }

    let edit = json!({"path": "/etc/release", "old": "busybox", "new": "edited"});
    assert_fields(&scratch.call("edit_file", edit), json!({"status": "completed"}));
    for path in [Path::new("/opt/new/file"), &outside] {
        let written = scratch.call("write_file", json!({"path": path, "content": "by the tool\n"}));
        assert_fields(&written, json!({"status": "completed"}));
    }
    assert_eq!(scratch.stdout("cat /etc/release /opt/new/file away"), "edited\nby the tool\nby the tool\n");
    assert_eq!(scratch.read("outside/data"), "the host's");
    assert_contains(&scratch.shell("$STOCKADE audit"), r#""paths":["/etc/release"]"#);
    assert_contains(
        &scratch.call("search_files", json!({"pattern": "by the", "path": "/opt"}))["text"],
        "new/file",
    );
}

#[test]
fn a_workdir_is_found_as_a_command_would_find_it() {
    let scratch = in_image();
    scratch.stdout("mkdir -p /srv/only; ln -s /srv/only link");
    let pwd = |workdir| scratch.call("exec_command", json!({"cmd": "pwd -P", "workdir": workdir}));
    for (workdir, expected) in [("/srv/only", "/srv/only\n"), ("link", "/srv/only\n"), ("/bin", "/bin\n")] {
        assert_fields(&pwd(workdir), json!({"stdout": expected}));
    }
    assert_refused(&pwd("../outside"), "invalid_workdir", "does not exist");
}

#[test]
fn undo_takes_back_the_workspace_and_leaves_the_image() {
    let scratch = in_image();
    scratch.write("workspace/file", "before\n");
    let result = scratch.exec("echo after >file; touch /installed");
    assert_contains(&result["changes"].to_string(), "file");
    assert_fields(&scratch.call("undo_changes", json!({})), json!({"status": "completed"}));
    assert_eq!(scratch.stdout("cat file; ls /installed"), "before\n/installed\n");
}

#[test]
fn a_limit_ends_the_job() {
    let scratch = in_image();
    scratch.configure("[limits]\ntimeout = '30s'\nprocesses = 5");
    let result = scratch.exec(&format!("{HOLD}for n in $(seq 10); do sleep 30 & done; wait"));
    assert_fields(&result, json!({"status": "limit_exceeded", "limit": "processes"}));
    assert!(!scratch.is_held());
}

#[test]
fn a_rule_lends_to_the_images_program_and_not_to_what_a_command_has_made_of_it() {
    let scratch = in_image();
    scratch.write("outside/data", "lent\n");
    let (read, rule) = (scratch.permission("read", "outside"), "[[rules]]\ndecision = 'allow'\nprefix");
    scratch.configure(&format!(
        "{rule} = ['cat']\npermissions = ['{read}']\n{rule} = ['wget']\npermissions = ['port:9']"
    ));
    let decision = |script| scratch.json(&["check", "-c", script]);
    scratch.stdout("touch /tmp/scratch");
    assert_eq!(scratch.stdout("cat ../outside/data"), "lent\n");

    scratch.stdout("touch /etc/ld.so.preload");
    let asked = scratch.exec("cat ../outside/data");
    assert_fields(&asked, json!({"status": "pending_approval"}));
    assert_contains(&asked["text"], "/etc/ld.so.preload");
    assert_contains(&decision("wget x").to_string(), "port:9");
    scratch.stdout("rm /bin/wget; cp /bin/busybox /bin/wget");
    assert_contains(&decision("wget x").to_string(), "a command could have put it");
}
