//! A result names the permission that would have helped, and blames the sandbox for nothing else.

use serde_json::json;

use crate::support::*;

#[test]
fn each_denial_is_named_whatever_the_exit_code_and_its_permission_fixes_it() {
    for backend in ["auto", "landlock"] {
        for (script, path) in [
            ("touch ../outside/new", "outside"),
            ("echo x >>../outside/file", "outside/file"),
            ("rm ../outside/file", "outside"),
            ("mkdir -p ../outside/.tool/deep", "outside/.tool"),
            ("mkdir ../outside/folder", "outside"),
            ("mkdir -p ../outside/.tool.d/deep", "outside/.tool.d/"),
            ("cp held $HOME/../outside/copy.txt", "outside"),
            ("python3 -c 'open(\"../outside/a b\", \"w\")'", "outside"),
            ("node -e 'fs.writeFileSync(\"../outside/file\", \"\")'", "outside/file"),
        ] {
            let scratch = Scratch::new();
            scratch.configure(&format!("backend = '{backend}'"));
            scratch.write("outside/file", "");
            let permission = scratch.permission("write", path);
            let result = scratch.exec(&format!("echo once >>runs; {script} || true"));
            assert_fields(
                &result,
                json!({"status": "completed", "denied": [permission], "likely_denied": null}),
            );
            assert_eq!(scratch.read("workspace/runs"), "once\n");
            assert_fields(&scratch.exec_allowing(&permission, script), json!({"status": "completed"}));
        }
    }
}

#[test]
fn a_folder_of_the_hosts_tmp_is_named_too() {
    let scratch = Scratch::under("/tmp");
    let (script, permission) = ("touch ${PWD%/*}/outside/new", scratch.permission("write", "outside"));
    assert_fields(&scratch.exec(script), json!({"denied": [permission]}));
    assert_fields(&scratch.exec_allowing(&permission, script), json!({"status": "completed"}));
}

#[test]
fn no_permission_is_named_that_the_files_mode_would_defeat() {
    let scratch = Scratch::new();
    scratch.shell("mkdir -m 555 ../outside/closed; touch ~/.netrc; chmod 0 ~/.netrc");
    assert_fields(
        &scratch.exec("touch ../outside/closed/new; cat ~/.netrc"),
        json!({"status": "failed", "denied": null}),
    );
}

#[test]
fn ordinary_failures_are_not_blamed_on_the_sandbox() {
    let scratch = Scratch::new();
    scratch.shell("touch locked ../outside/locked; chmod 0 locked ../outside/locked");
    for script in [
        "cat locked",
        "cat ../outside/locked",
        "cat /no/such/file /tmp/missing",
        "ls --no-such-flag",
        "no-such-program",
        "./held",
        "touch /tmp/no/folder",
    ] {
        assert_fields(
            &scratch.exec(script),
            json!({"status": "failed", "denied": null, "likely_denied": null}),
        );
    }
}

#[test]
fn what_cannot_be_named_gets_a_hint() {
    let scratch = Scratch::new();
    for script in ["cd ../outside; touch new", "mount -t tmpfs none .", "ls ../state"] {
        let result = scratch.exec(script);
        assert!(result["denied"].is_null() && result["likely_denied"].is_string(), "{result}");
    }
}

#[test]
fn a_job_that_still_runs_has_its_denials_and_they_are_kept() {
    let scratch = Scratch::new();
    let expected = json!({"denied": [scratch.permission("write", "outside")]});
    assert_fields(
        &scratch.call("exec_command", json!({"cmd": "touch ../outside/x; sleep 600", "wait_for": "system"})),
        expected.clone(),
    );
    scratch.configure("allow = ['write:../outside']");
    scratch.call("stop_command", json!({"job_id": 1}));
    assert_fields(&scratch.call("read_output", json!({"job_id": 1})), expected);
}

#[test]
fn a_permission_that_deny_forbids_is_not_suggested() {
    let scratch = Scratch::new();
    scratch.configure("deny = ['write:held', 'write:~/.npm']");
    for script in ["echo >held", "mkdir -p ~/.npm/x"] {
        let result = scratch.exec(script);
        assert_fields(&result, json!({"status": "failed", "denied": null}));
        assert_contains(&result["likely_denied"], "`deny` forbids");
    }
}

#[test]
fn a_denial_that_cannot_hold_is_an_error() {
    let scratch = Scratch::new();
    for permission in ["write:/tmp", "device:/dev/zero"] {
        scratch.configure(&format!("deny = ['{permission}']"));
        assert_refused(&scratch.exec("true"), "invalid_config", "cannot be denied");
    }
}

#[test]
fn a_bare_address_is_named_from_the_clients_message() {
    let message =
        "curl: (7) Failed to connect to 192.0.2.1 port 8080 after 0 ms: Could not connect to server";
    assert_fields(
        &Scratch::new().exec(&format!("echo '{message}'")),
        json!({"denied": ["net:192.0.2.1:8080"]}),
    );
}

#[test]
fn what_only_the_output_speaks_for_is_worded_as_likely() {
    let scratch = Scratch::new();
    let host = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = host.local_addr().unwrap().port();
    let log = format!(
        "touch: cannot touch '../outside/a': Read-only file system\nlocalhost:{port}: Connection refused\n"
    );
    scratch.write("workspace/old.log", log);
    let result = scratch.exec("cat old.log; exit 1");
    let denied = [scratch.permission("write", "outside"), format!("net:localhost:{port}")];
    assert_fields(&result, json!({"denied": denied, "denied_seen": null}));
    assert_contains(&result["text"], &format!("the sandbox likely denied: {}.", denied.join(", ")));
    assert!(!(&result["text"]).text().contains("The sandbox denied"), "{result}");
    assert_contains(&scratch.run(&["run", "--", "cat", "old.log"]).stderr, "the sandbox likely denied");

    scratch.call("exec_command", json!({"cmd": "true", "permissions": [denied[0]], "justification": "j"}));
    assert_contains(
        &scratch.run(&["approvals"]).stdout,
        &format!("{} (likely, going by its output)", denied[0]),
    );
}

#[test]
fn a_lookup_that_the_resolver_refused_is_stated_as_fact() {
    let scratch = Scratch::new();
    let result = scratch.exec("getent hosts site.test.; touch ../outside/a");
    assert_fields(&result, json!({"denied_seen": ["net:site.test"]}));
    assert_contains(&result["text"], "The sandbox denied: net:site.test.\n");
    assert_contains(&result["text"], "likely denied: write:");
    assert_contains(
        &scratch.run(&["run", "--", "getent", "hosts", "site.test."]).stderr,
        "the sandbox denied",
    );
}
