//! Permissions that name paths, and trusting a workspace's file. `tests/network` has the rest.

use std::io::Write;
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::*;

const CREDENTIALS: [&str; 6] = [
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".netrc",
    ".npmrc",
    ".cargo/credentials.toml",
    ".docker/config.json",
];

#[test]
fn credentials_are_hidden_until_a_permission_names_them() {
    for backend in ["auto", "landlock"] {
        let scratch = Scratch::new();
        scratch.configure(&format!("backend = '{backend}'"));
        CREDENTIALS.iter().for_each(|file| scratch.write(&format!("home/{file}"), "_authToken=hunter2\n"));
        assert_fields(&scratch.exec_allowing("read:~", "grep -rs hunter2 ~"), json!({"stdout": null}));
        for file in CREDENTIALS {
            let (script, permission) =
                (format!("cat ~/{file}"), scratch.permission("read", &format!("home/{file}")));
            assert_fields(&scratch.exec(&script), json!({"stdout": null, "denied": [permission]}));
            assert_fields(
                &scratch.exec_allowing(&permission, &script),
                json!({"stdout": "_authToken=hunter2\n"}),
            );
        }
        scratch.write("home/.npmrc", "fund=false\n");
        assert_eq!(scratch.stdout("cat ~/.npmrc"), "fund=false\n");
    }
}

#[test]
fn a_write_grant_covers_its_tree_and_applies_to_the_next_command() {
    let scratch = Scratch::new();
    let mut server = Server::start(&scratch);
    let mut write = |path: &str| {
        server.call("exec_command", json!({"cmd": format!("echo x >{path}")}))["status"] == "completed"
    };
    assert!(!write("~/data/file"));
    scratch.configure("allow = ['write:~/data', 'write:../outside/one.txt']");
    assert!(write("~/data/file") && write("../outside/one.txt") && !write("../outside/two.txt"));
    scratch.configure("mode = 'read-only'\nallow = ['write:~/data']");
    assert!(!write("~/data/file"));
    scratch.configure("");
    assert!(!write("~/data/file"));
}

#[test]
fn deny_wins_and_cannot_be_walked_around() {
    let scratch = Scratch::new();
    scratch.write("workspace/config/.env", "hunter2");
    scratch.write("workspace/vendor/code", "kept");
    scratch
        .write("workspace/stockade.toml", "deny = ['read:config/.env', 'write:vendor', 'write:../outside']");
    scratch.configure("allow = ['read:config/.env', 'write:../outside']");
    let script = "mv config moved; ln config/.env linked; rm config/.env; cat config/.env moved/.env linked; \
        echo x >vendor/code; cat vendor/code; touch ../outside/new config/other";
    assert_eq!(scratch.exec(script)["stdout"], "kept");
    assert_eq!(scratch.shell("ls ../outside; ls -A config"), ".env\nother\n");
}

#[test]
fn no_grant_opens_the_state_or_the_users_configuration() {
    let scratch = Scratch::new();
    scratch.configure(&format!("allow = ['write:..', '{}']", scratch.permission("write", "state")));
    let result = scratch.exec("touch ../outside/new; echo >>~/.config/stockade/config.toml && echo config; ls ../state; mv ../home ../moved");
    assert_fields(&result, json!({"stdout": null}));
    assert!(scratch.path("outside/new").exists() && scratch.path("home").exists());
}

#[test]
fn a_grant_does_not_follow_a_link_that_a_command_could_have_made() {
    let scratch = Scratch::new();
    scratch.stdout("ln -s ../outside build");
    assert_refused(&scratch.exec_allowing("write:build/new", "true"), "invalid_config", "through the link");
    assert_refused(&scratch.exec_allowing("write:build", "true"), "invalid_config", "through the link");
    assert!(!scratch.path("outside/new").exists());
}

#[test]
fn strict_reads_leave_the_system_the_workspace_and_grants() {
    for backend in ["auto", "landlock"] {
        let scratch = Scratch::new();
        scratch.configure(&format!("reads = 'strict'\nbackend = '{backend}'"));
        for file in ["home/diary", "home/.cache/thumbnail", "outside/data"] {
            scratch.write(file, "private");
        }
        assert_eq!(
            scratch.stdout("git init -q && python3 -c 'print(1)' >made && cat made && touch $TMPDIR/x"),
            "1\n"
        );
        assert_fields(
            &scratch.exec("cat ~/diary ~/.cache/thumbnail /proc/1/root/$HOME/diary /../../$HOME/diary"),
            json!({"stdout": null}),
        );
        let permission = scratch.permission("read", "outside/data");
        assert_fields(&scratch.exec("cat ../outside/data"), json!({"denied": [permission]}));
        assert_eq!(
            scratch.exec_allowing(&permission, "cat ../outside/data; echo >../outside/data")["stdout"],
            "private"
        );
        assert_eq!(scratch.read("outside/data"), "private");
    }
}

#[test]
fn a_host_socket_needs_its_permission() {
    for parent in ["/var/tmp", "/tmp"] {
        let scratch = Scratch::under(parent);
        let (path, permission) =
            (scratch.path("outside/socket"), scratch.permission("socket", "outside/socket"));
        let listener = UnixListener::bind(&path).unwrap();
        std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"reached"));
        let script = format!("node -e \"net.connect('{}').pipe(process.stdout)\"", path.display());
        assert_fields(&scratch.exec(&script), json!({"status": "failed", "denied": [permission]}));
        assert_fields(&scratch.exec_allowing(&permission, &script), json!({"stdout": "reached"}));
    }
}

#[test]
fn a_device_needs_its_permission() {
    let scratch = Scratch::new();
    // Seen by another name, since the only harmless devices are the ones that every job has.
    let script = r#"touch ../outside/zero; mount --bind /dev/zero ../outside/zero; read_it() { "$STOCKADE" "$@" run -- head -c1 ../outside/zero | wc -c; }
        read_it; read_it --allow device:../outside/zero"#;
    assert_eq!(
        scratch.command("unshare").args(["-Urm", "bash", "-c", script]).output().unwrap().stdout,
        b"0\n1\n"
    );
}

#[test]
fn trust_is_bound_to_the_files_content() {
    let scratch = Scratch::new();
    let may_write = || scratch.exec("touch ../outside/new")["status"] == "completed";
    scratch.write("workspace/stockade.toml", "allow = ['write:../outside']");
    assert!(!may_write());
    assert_contains(&scratch.run(&["trust"]).stdout, "write:../outside");
    assert!(may_write());
    scratch.write("workspace/stockade.toml", "allow = ['write:../outside'] ");
    assert!(!may_write());
    assert_contains(&scratch.run(&["status"]).stdout, "stockade trust");
    scratch.run(&["trust"]);
    scratch.run(&["trust", "--revoke"]);
    assert!(!may_write());
}

#[test]
fn a_malformed_permission_shows_the_forms() {
    let scratch = Scratch::new();
    assert_refused(&scratch.exec_allowing("example.com", "true"), "invalid_config", "net:HOST:PORT");
    scratch.configure("\ndeny = ['read:.env',\n  'reed:x']");
    assert_refused(&scratch.exec("true"), "invalid_config", "\"reed:x\" is not a permission");
}
