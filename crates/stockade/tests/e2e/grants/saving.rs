//! `stockade allow`.

use stockade::GrantScope;

use super::*;

#[test]
fn a_grant_applies_to_the_very_next_call_of_a_running_server_until_it_is_forgotten() {
    let scratch = Scratch::new();
    let mut server = Server::start(&scratch);
    let mut can_write = || {
        let file = json!({"path": scratch.path("outside/by-tool"), "content": "x"});
        [server.call("exec_command", json!({"cmd": TOUCH})), server.call("write_file", file)]
            .map(|result| result["status"] == "completed")
    };
    for scope in ["workspace", "session", "workspace"] {
        assert_eq!([can_write(), can_write()], [[false; 2]; 2]);
        allow(&scratch, &["write:../outside", "--for", scope]);
        assert_eq!(can_write(), [true; 2]);
        allow(&scratch, &["--forget", "write:../outside"]);
        std::fs::remove_file(scratch.path("outside/by-tool")).unwrap();
    }
    assert_eq!(scratch.run(&["allow", "--forget", "write:../outside"]).status.code(), Some(127));
}

#[test]
fn a_grant_reaches_its_scope_and_no_further() {
    let scratch = Scratch::new();
    allow(&scratch, &["write:../outside", "--for", "Session", "--session", "a"]);
    assert_eq!(["a", "b"].map(|session| can_write_in(&scratch, session)), [true, false]);
    assert_eq!(saved(&scratch), [""; 0]);
    allow(&scratch, &["write:../outside"]);
    assert!(can_write_in(&scratch, "b"));
    scratch.write("other/stockade.toml", "");
    assert!(!scratch.run(&["-C", "../other", "run", "-c", TOUCH]).status.success());
    allow(&scratch, &["--forget", "write:../outside", "--for", "workspace", "--session", "a"]);
    assert_eq!(["a", "b"].map(|session| can_write_in(&scratch, session)), [true, false]);
}

#[test]
fn grants_are_listed_shown_by_status_and_audited() {
    let scratch = Scratch::new();
    allow(&scratch, &["net:a.test", "net:*", "net:A.test"]);
    allow(&scratch, &["net:a.test"]);
    assert_contains(&allow(&scratch, &["read:~", "--for", "session"])["text"], "WIDE: the whole home folder");
    let expected = json!([
        {"permission": "net:a.test", "scope": "workspace", "wide": false, "denied": false},
        {"permission": "net:*", "scope": "workspace", "wide": true, "denied": false},
        {"permission": scratch.permission("read", "home"), "scope": "session", "wide": true, "denied": false},
    ]);
    assert_eq!(allow(&scratch, &[])["grants"], expected);
    assert_eq!(verb(&scratch, &["status"])["grants"], expected);
    assert_contains(
        &scratch.call("sandbox_status", json!({}))["text"],
        "saved grants:\n  - net:a.test, for the workspace",
    );
    allow(&scratch, &["--forget", "net:*"]);
    assert_eq!(
        scratch
            .shell(r#"$STOCKADE audit | jq -r '"\(.event) \(.scope) \(.permissions | length) \(.decider)"'"#),
        "grant_saved workspace 2 command line\ngrant_saved session 1 command line\ngrant_forgotten workspace 1 command line\n"
    );
}

#[test]
fn deny_wins_over_a_grant_whichever_came_first() {
    let scratch = Scratch::new();
    allow(&scratch, &["write:../outside", "net:*.a.test"]);
    scratch.configure("deny = ['write:../outside', 'net:b.test']");
    assert!(!can_write_in(&scratch, "default"));
    assert_contains(
        &allow(&scratch, &[])["text"],
        "outside, for the workspace (no effect: `deny` forbids it)",
    );
    assert_refused(
        &verb(&scratch, &["allow", "net:c.test", "net:b.test"]),
        "not_permitted",
        "`deny` forbids net:b.test",
    );
    assert_eq!(saved(&scratch).len(), 2);
}

#[test]
fn a_grant_that_would_have_every_command_refused_is_not_saved() {
    let scratch = Scratch::new();
    scratch.stdout("ln -s ../outside link");
    for (permissions, cause) in [
        (&["example.com"][..], "is not a permission"),
        (&["write:link"], "which a command could have changed"),
        (&["socket:held"], "does not name a Unix socket"),
        (&["write:held/below"], "cannot be created"),
        (&["port:4711", "net:localhost:4711"], "would lead to each other"),
    ] {
        let result = verb(&scratch, &[&["allow"], permissions].concat());
        assert_contains(&result["error"]["message"], "Nothing was saved");
        assert_contains(&result["error"]["message"], cause);
    }
    scratch.configure("backend = 'landlock'");
    assert_contains(&verb(&scratch, &["allow", "net:a.test"])["error"]["message"], "Landlock");
    assert_eq!(saved(&scratch), [""; 0]);
}

#[test]
fn a_refusal_that_a_saved_grant_has_come_to_cause_says_how_to_forget_it() {
    let scratch = Scratch::new();
    allow(&scratch, &["write:../outside/data/new"]);
    scratch.shell("rm -r ../outside/data; touch ../outside/data");
    assert_refused(&scratch.exec("true"), "invalid_config", "`stockade allow --forget`");
    allow(&scratch, &["--forget", &saved(&scratch)[0]]);
    scratch.stdout("true");
}

#[test]
fn a_scope_holds_two_hundred() {
    let scratch = Scratch::new();
    let hosts: Vec<String> = (0..201).map(|number| format!("net:host-{number}.test")).collect();
    let hosts: Vec<&str> = hosts.iter().map(String::as_str).collect();
    assert_refused(&verb(&scratch, &[&["allow"], &hosts[..]].concat()), "too_large", "200 saved grants");
    allow(&scratch, &hosts[..200]);
    assert_refused(&verb(&scratch, &["allow", hosts[200]]), "too_large", "--forget");
    allow(&scratch, &[hosts[200], "--for", "session"]);
    assert_eq!(scratch.stdout("echo ran"), "ran\n");
}

#[test]
fn a_confined_command_cannot_save_one() {
    for backend in ["auto", "landlock"] {
        let scratch = Scratch::new();
        scratch.configure(&format!("backend = '{backend}'"));
        allow(&scratch, &["write:~/data"]);
        let script = r#""$STOCKADE" allow write:../outside; for file in "$STOCKADE_STATE_DIR"/workspaces/*/grants.json; do
            echo '[1,["net:a.test"]]' >"$file"; done; "$STOCKADE" --version"#;
        let binary = format!("read:{}", binary().display());
        assert_contains(&scratch.exec_allowing(&binary, script)["stdout"], "stockade ");
        assert_eq!(saved(&scratch), [scratch.permission("write", "home/data")]);
    }
    let unconfined =
        verb(&Scratch::new(), &["--mode", "full-access", "check", "-c", "stockade allow 'net:*'"]);
    assert_fields(&unconfined, json!({"decision": "ask"}));
}

#[test]
fn a_corrupt_file_grants_nothing_and_says_how_to_go_on() {
    let scratch = Scratch::new();
    allow(&scratch, &["write:../outside"]);
    assert!(can_write_in(&scratch, "default"));
    let file = scratch.session_folder().join("../../grants.json");
    for content in ["[1, [", "[2, []]", r#"[1, ["future:kind"]]"#] {
        std::fs::write(&file, content).unwrap();
        assert_refused(&scratch.exec(TOUCH), "corrupt_record", "grants.json is corrupt");
    }
    std::fs::remove_file(file).unwrap();
    assert_fields(&scratch.exec(TOUCH), json!({"status": "failed"}));
}

#[test]
fn the_library_saves_lists_and_forgets() {
    let scratch = Scratch::new();
    let stockade = crate::library::open(&scratch);
    let grants = stockade.save_grants(["write:../outside"], GrantScope::Session).unwrap();
    assert_eq!((&grants[0].permission, grants[0].wide), (&scratch.permission("write", "outside"), false));
    assert_eq!(stockade.saved_grants().unwrap(), grants);
    assert!(can_write_in(&scratch, "default"));
    assert_eq!(stockade.forget_grants(["write:../outside"]).unwrap(), grants);
    assert!(!can_write_in(&scratch, "default"));
}
