//! Layers of configuration, and the choice of workspace and session.

use serde_json::json;

use crate::support::*;

#[test]
fn later_layers_win_and_the_workspace_only_narrows() {
    let scratch = Scratch::new();
    let mode = |flags: &[&str]| {
        scratch.call_with(flags, "exec_command", json!({"cmd": "true"}))["sandbox"]["mode"].take()
    };
    scratch.write("workspace/stockade.toml", "mode = 'full-access'");
    assert_eq!(mode(&[]), "workspace");
    assert_contains(
        &scratch.run(&["status"]).stdout,
        "can only narrow the settings, so these are ignored: mode",
    );

    scratch.configure("mode = 'full-access'");
    assert_eq!(mode(&[]), "full-access");
    scratch.write("workspace/stockade.toml", "mode = 'read-only'");
    assert_eq!(mode(&[]), "read-only");
    scratch.write("outside/host.toml", "mode = 'workspace'");
    assert_eq!(mode(&["--config", "../outside/host.toml"]), "workspace");
    assert_eq!(mode(&["--config", "../outside/host.toml", "--mode", "full-access"]), "full-access");
}

#[test]
fn a_broken_file_refuses_launches_until_it_is_fixed_and_harms_no_job() {
    let scratch = Scratch::new();
    let mut server = Server::start(&scratch);
    let id = scratch.start("echo begun; sleep 600");
    scratch.write("workspace/stockade.toml", "\n[limits]\ntimeuot = '1m'");
    assert_refused(
        &server.call("exec_command", json!({"cmd": "true"})),
        "invalid_config",
        "line 3: unknown field `timeuot`",
    );
    assert_eq!(server.call("stop_command", json!({"job_id": id}))["status"], "canceled");

    scratch.write("workspace/stockade.toml", "\u{feff}[limits]\r\ntimeout = '1m'\r\n");
    assert_eq!(server.call("exec_command", json!({"cmd": "true"}))["status"], "completed");
}

#[test]
fn a_config_that_is_no_text_file_is_refused_without_a_hang() {
    let scratch = Scratch::new();
    scratch.stdout("mkfifo stockade.toml");
    assert_refused(&scratch.exec("true"), "invalid_config", "not a regular file");
    scratch.shell("rm stockade.toml; echo 'mode = \"workspace\"' | iconv -t UTF-16 >stockade.toml");
    assert_refused(&scratch.exec("true"), "invalid_config", "UTF-8");
}

#[test]
fn a_minimal_environment_keeps_only_the_basics() {
    let scratch = Scratch::new();
    scratch.configure("environment = 'minimal'");
    assert_eq!(
        scratch.shell(r#"OTHER=1 LC_TIME=C "$STOCKADE" run -c 'echo ${OTHER-} $LC_TIME ${HOME##*/}'"#),
        "C home\n"
    );
}

#[test]
fn home_and_root_are_never_chosen_implicitly() {
    let scratch = Scratch::new();
    scratch.shell("mkdir ~/.git ~/project");
    for folder in [scratch.path("home"), "/".into()] {
        assert_contains(
            &scratch.stockade(&["status"]).current_dir(folder).output().unwrap().stderr,
            "too wide",
        );
    }
    let status = scratch.stockade(&["status"]).current_dir(scratch.path("home/project")).output().unwrap();
    assert_contains(&status.stdout, "/home/project\n");
}

#[test]
fn with_home_as_the_workspace_a_command_cannot_write_the_users_config() {
    let scratch = Scratch::new();
    scratch.shell("rm -r ~/.config");
    let script =
        "touch ok; mkdir -p .config/stockade; touch .config/stockade/config.toml; mv .config moved; ls";
    assert_eq!(scratch.run(&["-C", "../home", "run", "-c", script]).stdout, b"ok\n");
    assert!(!scratch.path("home/.config/stockade/config.toml").exists());
}

#[test]
fn a_session_name_is_never_a_path() {
    let scratch = Scratch::new();
    for name in ["../x", "..", "", "a b"] {
        assert_refused(
            &scratch.call_with(&["--session", name], "list_commands", json!({})),
            "invalid_config",
            "session name",
        );
    }
    assert_contains(&scratch.shell("STOCKADE_SESSION=named $STOCKADE status"), "session: named");
}
