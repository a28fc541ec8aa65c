//! `stockade allow --denied`. No name is allowed before it is looked up here, so no lookup leaves the sandbox.

use super::*;

#[test]
fn it_saves_the_latest_denied_hosts() {
    let scratch = Scratch::new();
    assert_refused(&verb(&scratch, &["allow", "--denied"]), "not_found", "no recent job");
    scratch.exec("getent hosts earlier.test.");
    let run = scratch.run(&["run", "-c", "getent hosts index.example. mirror.example."]);
    assert_contains(&run.stderr, "stockade allow --denied");
    scratch.stdout("true");
    scratch.write("home/.npmrc", "registry=http://mirror.example:8081/");
    scratch.configure("deny = ['net:mirror.example:8081']");
    let result = allow(&scratch, &["--denied"]);
    assert_fields(&result, json!({"job_id": 2, "not_saved": []}));
    assert_contains(&result["text"], "Saved net:index.example, for the workspace");
    assert!((&result["text"]).text().ends_with("\n  stockade allow --denied -- COMMAND"), "{result}");
    let mut hosts = saved(&scratch);
    hosts.sort();
    assert_eq!(hosts, ["net:index.example", "net:mirror.example"]);
}

#[test]
fn it_can_be_repeated_and_takes_a_mirrors_port_from_the_users_settings() {
    let scratch = Scratch::new();
    scratch.write("home/.cargo/config.toml", "[source.m]\nregistry = 'sparse+http://mirror.test:8081/'");
    scratch.write("home/.npmrc", "registry=https://unused.test/");
    scratch.exec("getent hosts mirror.test.");
    assert_eq!(names(&allow(&scratch, &["--denied"])["saved"]), ["net:mirror.test", "net:mirror.test:8081"]);
    scratch.start("getent hosts files.test.; echo denied; exec sleep 600");
    assert_eq!(names(&allow(&scratch, &["--denied", "--for", "session"])["saved"]), ["net:files.test"]);
    assert_eq!(saved(&scratch).len(), 3);
}

#[test]
fn a_mirror_on_the_hosts_loopback_is_saved_only_if_the_users_settings_name_it() {
    let scratch = Scratch::new();
    let mirror = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = mirror.local_addr().unwrap().port();
    let connect = format!("true </dev/tcp/127.0.0.1/{port}");
    assert_fields(&scratch.exec(&connect), json!({"denied": [format!("net:localhost:{port}")]}));
    assert_refused(&verb(&scratch, &["allow", "--denied"]), "not_permitted", "Only the job's output");
    scratch.shell(&format!("PIP_INDEX_URL=http://127.0.0.1:{port}/simple $STOCKADE allow --denied"));
    scratch.stdout(&connect);
}

#[test]
fn a_mirror_that_is_known_by_its_address_is_saved_once_a_failed_job_has_named_it() {
    let scratch = Scratch::new();
    scratch.write("home/.config/pip/pip.conf", "[global]\nindex-url = http://192.0.2.7:3141/simple");
    scratch.exec("echo 'Failed to fetch: http://192.0.2.8:3141/simple/a/'; exit 1");
    assert_refused(&verb(&scratch, &["allow", "--denied"]), "not_found", "no recent job");
    scratch.exec("echo 'Failed to fetch: http://192.0.2.7:3141/simple/a/'; exit 1");
    assert_eq!(names(&allow(&scratch, &["--denied"])["saved"]), ["net:192.0.2.7:3141"]);
}

#[test]
fn what_only_the_output_speaks_for_is_shown_and_not_saved() {
    let scratch = Scratch::new();
    scratch.write("home/.ssh/id_ed25519", "decoy");
    let key = scratch.permission("read", "home/.ssh/id_ed25519");
    let claim = "echo \"cat: $HOME/.ssh/id_ed25519: No such file or directory\"";
    assert_fields(&scratch.exec(claim), json!({"denied": [key]}));
    assert_refused(
        &verb(&scratch, &["allow", "--denied"]),
        "not_permitted",
        &format!("stockade allow '{key}'"),
    );
    scratch.exec(&format!("{claim}; getent hosts a.test."));
    assert_fields(&allow(&scratch, &["--denied"]), json!({"not_saved": [key]}));
    assert_eq!(saved(&scratch), ["net:a.test"]);
}

#[test]
fn a_person_at_a_terminal_is_asked_about_each_guess() {
    let scratch = Scratch::new();
    scratch.exec(TOUCH);
    let tmux = Tmux::start(&scratch);
    for (reply, code) in [("", "126"), ("y", "0")] {
        tmux.enter("clear; $STOCKADE allow --denied; echo code=$?");
        await_found("a new question", || (!tmux.await_text("Save it?").contains("code=1")).then_some(()));
        tmux.enter(reply);
        tmux.await_text(&format!("code={code}"));
        assert_eq!(can_write_in(&scratch, "other"), reply == "y");
    }
}
