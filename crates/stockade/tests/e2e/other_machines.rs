//! Kernels and mount tables that differ from the usual.

use crate::support::*;

const MOVE: &str =
    "git init -q; mkdir a b; touch a/file; git add a; git mv a/file b && ln b/file a/link && echo moved";

/// Runs a script on the host, with `$1` the script above, while Landlock's version reads 1.
fn with_first_landlock(scratch: &Scratch, script: &str) -> String {
    let shim = ["-c", include_str!("first_landlock.py"), "bash", "-c", script, "bash", MOVE];
    let output = scratch.command("python3").args(shim).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (&output.stdout).text()
}

#[test]
fn with_landlock_abi_1_namespaces_move_files_and_keep_other_access_apart() {
    let script = r#""$STOCKADE" run -c "$1"; "$STOCKADE" status
        "$STOCKADE" --allow write:../outside call exec_command \
            '{"cmd": "echo up; exec sleep 600", "background": true, "wait_mode": "output"}'
        "$STOCKADE" run -c 'pgrep sleep || echo out of sight; touch ../outside/new || echo read-only'"#;
    let output = with_first_landlock(&Scratch::new(), script);
    for expected in
        ["moved\n", "backend: namespaces", "only ABI 1", r#""running""#, "out of sight\nread-only\n"]
    {
        assert_contains(&output, expected);
    }
}

#[test]
fn with_landlock_abi_1_the_landlock_backend_says_what_it_cannot_do() {
    let scratch = Scratch::new();
    scratch.configure("backend = 'landlock'");
    let output = with_first_landlock(&scratch, r#""$STOCKADE" --json run -c "$1"; "$STOCKADE" status"#);
    for expected in
        ["Invalid cross-device link", "on this kernel, no file can be renamed", "renames: no file"]
    {
        assert_contains(&output, expected);
    }
}

#[test]
fn root_can_run_commands_beside_a_read_only_procfs() {
    let scratch = Scratch::new();
    // The kernel compares a new procfs with one of the others, and which one depends on the order of mounting.
    let script = r#"mkdir ../outside/{first,last}; mount -t proc -o ro none ../outside/first
        mount -t proc none /proc; mount -t proc -o ro none ../outside/last
        "$STOCKADE" run -c 'id -u; for file in /proc/sys/kernel/core_pattern /proc/self/comm; do test -w $file && echo $file; done'"#;
    let output = scratch.command("unshare").args(["-Urmpf", "bash", "-c", script]).output().unwrap();
    assert_eq!((&output.stdout).text(), "0\n/proc/self/comm\n", "{output:?}");
}
