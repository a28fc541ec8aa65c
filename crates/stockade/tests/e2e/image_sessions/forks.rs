//! Forks of image sessions, and commits.

use super::*;

const CHANGE: &str =
    "echo installed >/bin/tool; rm /var/lib/data; su bob -c 'umask 077; mkdir ~/own; echo bobs >~/own/file'";
const LOOK: &str = "cat /bin/tool /home/bob/own/file; ls /var/lib | wc -l; stat -c %U:%a /home/bob/own";

#[test]
fn a_fork_takes_the_root_along_and_outlasts_its_parent() {
    let scratch = in_image();
    scratch.stdout(CHANGE);
    let expected = scratch.stdout(LOOK);
    scratch.json(&["fork", "one", "two"]);
    scratch.stdout("echo later >/bin/tool");
    scratch.stdout_in("one", "touch /by-one; echo work >file; chown bob file");
    scratch.fork("one", "three");
    assert_eq!(scratch.stdout_in("two", &format!("{LOOK}; ls /by-* file 2>/dev/null || :")), expected);

    let merged = scratch.json(&["merge", "one"]);
    assert_contains(&merged["text"], "Only the workspace is merged");
    assert_eq!(scratch.read("workspace/file"), "work\n");
    assert_fields(&scratch.json(&["drop", "default", "one", "two"]), json!({"notes": []}));
    scratch.shell("$STOCKADE --session three gc");
    assert_eq!(scratch.stdout_in("three", &format!("{LOOK}; ls /by-*")), expected + "/by-one\n");
    assert_fields(&scratch.json(&["drop", "--force", "three"]), json!({"notes": []}));
    assert_eq!(scratch.shell("ls ../state/images/roots"), "");
}

#[test]
fn a_commit_has_the_root_and_nothing_of_the_host() {
    let scratch = in_image();
    scratch.stdout(CHANGE);
    scratch.fork("default", "fork");
    let expected = scratch.stdout_in("fork", &format!("touch /by-fork; {LOOK}"));
    scratch.shell("$STOCKADE --session fork image commit saved; $STOCKADE image export saved ../layout");
    let again = ["--no-workspace", "--image", "oci:../layout:latest"];
    let script = format!(
        "{LOOK}; ls /by-fork; echo $FROM_IMAGE; ls {} 2>&1 | grep -c 'No such'",
        scratch.path("").display()
    );
    assert_fields(
        &scratch.call_with(&again, "exec_command", json!({"cmd": script})),
        json!({"stdout": expected + "/by-fork\nyes\n1\n"}),
    );
    assert_eq!(
        scratch.json(&["--session", "plain", "image", "commit", "none"])["error"]["code"],
        "not_found"
    );
}

#[test]
fn a_drop_waits_for_a_commit() {
    let scratch = in_image();
    scratch.stdout("head -c 8000000 /dev/urandom >/a; echo last >/z");
    let mut commit =
        scratch.stockade(&["image", "commit", "saved"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    let has_draft = || scratch.state().join("images/drafts").read_dir().unwrap().next().is_some();
    await_found("the commit to begin", || {
        (has_draft() || commit.try_wait().unwrap().is_some()).then_some(())
    });
    scratch.json(&["drop", "default"]);
    assert!(commit.wait().unwrap().success());
    assert_eq!(scratch.shell("$STOCKADE --image saved run -- cat /z"), "last\n");
}

#[test]
fn a_commit_that_would_hold_a_secret_is_refused_even_where_that_is_not_set() {
    let scratch = in_image();
    scratch.shell(
        "MY_TOKEN=abcdefghijklmnop $STOCKADE --allow secret:MY_TOKEN run -c 'echo token=$MY_TOKEN >~/.login'",
    );
    scratch.fork("default", "fork");
    scratch.stdout_in("fork", "mv ~/.login /etc/moved");
    let refused = scratch.json(&["--session", "fork", "image", "commit", "saved"]);
    assert_contains(&refused["error"]["message"], "MY_TOKEN");
    assert_contains(&refused["error"]["message"], "etc/moved");
    assert!(!scratch.shell("$STOCKADE image ls").contains("saved"));
    assert_eq!(scratch.shell("grep -rl abcdefghijklmnop ../state/workspaces | wc -l"), "0\n");
    assert_contains(&refused["error"]["message"], "--not-secret");
    scratch.shell("$STOCKADE image commit meant --not-secret MY_TOKEN");
    scratch.stdout_in("fork", "rm /etc/moved");
    scratch.shell("$STOCKADE --session fork image commit saved");
}
