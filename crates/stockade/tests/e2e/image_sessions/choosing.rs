//! Which image a session gets, and who may choose it.

use super::*;

const RELEASE: &str = "cat /etc/release 2>/dev/null || echo host";

#[test]
fn the_first_call_fixes_the_image() {
    let scratch = in_image();
    let exec = |flags: &[&str]| scratch.call_with(flags, "exec_command", json!({"cmd": RELEASE}));
    let other = build_image(&scratch, "other", "echo other >etc/release", json!({}));
    assert_refused(&exec(&["--image", &other]), "invalid_config", "stockade drop default");
    assert_fields(&exec(&["--image", "docker-archive:../busybox.tar"]), json!({"stdout": "busybox\n"}));

    assert_fields(&exec(&["--session", "plain"]), json!({"stdout": "host\n"}));
    assert_refused(
        &exec(&["--session", "plain", "--image", &other]),
        "invalid_config",
        "has begun on the host's files",
    );
    let write = scratch.call_with(
        &["--session", "plain", "--image", &other],
        "write_file",
        json!({"path": "a", "content": ""}),
    );
    assert_refused(&write, "invalid_config", "has begun on the host's files");

    // Looking at a session, or saving a grant for it, decides nothing.
    scratch.shell("$STOCKADE --session late status; $STOCKADE --session late allow --for session port:8000");
    assert_fields(&exec(&["--session", "late", "--image", &other]), json!({"stdout": "other\n"}));
}

#[test]
fn calls_that_race_to_be_first_share_one_root() {
    let scratch = Scratch::new();
    let image = busybox(&scratch);
    scratch
        .shell(&format!("for n in 1 2 3 4; do $STOCKADE --image {image} run -- touch /mark-$n & done; wait"));
    assert_eq!(scratch.stdout("echo /mark-*"), "/mark-1 /mark-2 /mark-3 /mark-4\n");
    assert_eq!(scratch.shell("ls ../state/images/roots | wc -l"), "1\n");
}

#[test]
fn an_image_that_cannot_be_had_runs_nothing_there_or_on_the_host() {
    let scratch = Scratch::new();
    for image in ["Not A Name", "docker-archive:../missing.tar"] {
        let result = scratch.call_with(&["--image", image], "exec_command", json!({"cmd": "touch ran"}));
        assert_eq!(result["status"], "refused", "{result}");
        assert_refused(
            &scratch.exec("touch ran"),
            "invalid_config",
            &format!("{image}, which was not pulled"),
        );
    }
    assert!(!scratch.path("workspace/ran").exists());
    assert_contains(&scratch.run(&["--session", "typo", "run", "--", "true"]).stderr, "has no image");
    scratch.run(&["--session", "named", "--image", "docker-archive:../missing.tar", "run", "--", "true"]);
    let said = String::from_utf8(scratch.run(&["--session", "named", "run", "--", "true"]).stderr).unwrap();
    assert!(said.contains("was not pulled") && !said.contains("on the host's own files"), "{said}");
    let result = scratch.call_with(&["--image", &busybox(&scratch)], "exec_command", json!({"cmd": RELEASE}));
    assert_fields(&result, json!({"stdout": "busybox\n"}));
}

#[test]
fn a_workspaces_file_chooses_an_image_only_once_it_is_trusted() {
    let scratch = Scratch::new();
    busybox(&scratch);
    scratch.write("workspace/stockade.toml", "image = 'docker-archive:../busybox.tar'");
    scratch.write("workspace/deep/file", "");
    assert_eq!(scratch.stdout_in("before", RELEASE), "host\n");
    assert_contains(&scratch.call("sandbox_status", json!({}))["text"], "these are ignored: image");
    assert!(!scratch.state().join("images").exists());
    assert_eq!(
        scratch.shell(
            "$STOCKADE trust | grep -q 'image: .*busybox.tar' && cd deep; $STOCKADE run -- cat /etc/release"
        ),
        "busybox\n"
    );
    let named = scratch.run(&["--session", "named", "run", "--", "true"]);
    assert!(named.status.success() && named.stderr.is_empty(), "{named:?}");
    let said = scratch.run(&["--session", "before", "run", "--", "true"]).stderr;
    assert_contains(&said, "which the configuration names");
}

#[test]
fn nothing_in_an_image_session_runs_on_the_host() {
    let scratch = in_image();
    let script = json!({"cmd": "touch ran"});
    assert_refused(
        &scratch.call_with(&["--mode", "full-access"], "exec_command", script.clone()),
        "not_permitted",
        "image",
    );
    let read = scratch.call_with(&["--mode", "full-access"], "read_file", json!({"path": "/etc/passwd"}));
    assert_refused(&read, "not_permitted", "image");
    let escalated =
        json!({"cmd": "touch ran", "sandbox_permissions": "require_escalated", "justification": "why"});
    assert_refused(&scratch.call("exec_command", escalated), "not_permitted", "has an image");

    let mut server = Server::start(&scratch);
    let first = server.call("exec_command", json!({"cmd": RELEASE}));
    assert_fields(&first, json!({"stdout": "busybox\n"}));
    assert_contains(&first["text"], "Commands run as root");
    scratch.configure("backend = 'landlock'");
    assert_refused(&scratch.call("exec_command", script.clone()), "sandbox_unavailable", "user namespaces");
    scratch.configure("");
    scratch.json(&["drop", "default"]);
    assert_refused(&server.call("exec_command", script), "not_found", "has been dropped");
    assert!(!scratch.path("workspace/ran").exists());
}

#[test]
fn a_server_that_was_given_the_image_starts_afresh_after_a_drop() {
    let scratch = Scratch::new();
    let mut server = Server::start_with(&scratch, &["mcp", "--structured", "--image", &busybox(&scratch)]);
    assert_fields(
        &server.call("exec_command", json!({"cmd": "echo changed >/etc/release"})),
        json!({"status": "completed"}),
    );
    assert_fields(&server.call("exec_command", json!({"cmd": RELEASE})), json!({"stdout": "changed\n"}));
    scratch.json(&["drop", "default"]);
    assert_fields(&server.call("exec_command", json!({"cmd": RELEASE})), json!({"stdout": "busybox\n"}));
}

#[test]
fn a_session_can_be_dropped_after_its_workspace_is_gone() {
    let scratch = in_image();
    scratch.shell("cd ..; rm -r workspace; $STOCKADE -C workspace drop default; mkdir workspace");
    assert_eq!(scratch.shell("ls ../state/images/roots"), "");
}

#[test]
fn rm_and_gc_spare_what_a_session_uses() {
    let scratch = in_image();
    scratch.stdout("echo mine >/mine");
    let image = (&scratch.json(&["sessions"])["sessions"][0]["image"]).text();
    scratch.run(&["image", "rm", &image]);
    scratch.shell("rm ../busybox.tar; mkdir -p ../state/images/roots/7/8/upper; $STOCKADE gc --all");
    scratch.kill(scratch.keeper());
    assert_eq!(scratch.stdout("cat /mine /etc/release"), "mine\nbusybox\n");
    assert!(!scratch.state().join("images/roots/7").exists());
    scratch.shell("$STOCKADE image commit saved && $STOCKADE image export saved ../layout");
}
