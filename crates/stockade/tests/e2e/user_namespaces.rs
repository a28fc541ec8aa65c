//! `kernel:userns`: what it lets a job do, and the walls that stand all the same.

use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::support::*;

const USERNS: &str = "kernel:userns";
/// Shows nothing of the workspace, nor any guard in it.
const BARE: &str = "bwrap --unshare-all --ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 \
    --ro-bind-try /bin /bin --dev /dev --tmpfs /tmp --setenv PATH /usr/bin:/bin";

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The output of a script that must succeed.
#[track_caller]
fn nested(scratch: &Scratch, script: &str) -> String {
    let result = scratch.exec_allowing(USERNS, script);
    assert_fields(&result, json!({"status": "completed"}));
    (&result["stdout"]).text()
}

fn status(scratch: &Scratch) -> Value {
    scratch.call_with(&["--allow", USERNS], "sandbox_status", json!({}))
}

#[test]
fn the_denial_names_it_and_it_is_enough() {
    for reads in ["host", "strict"] {
        let scratch = Scratch::new();
        scratch.configure(&format!("reads = '{reads}'"));
        for script in [
            "unshare -Ur echo in",
            "bwrap --ro-bind / / echo in",
            "bwrap --unshare-all --ro-bind / / --dev /dev --bind . $PWD sh -c 'echo in >file; cat file; rm file'",
            &format!("{BARE} --bind /proc /proc unshare -Urm echo in"),
        ] {
            assert_fields(&scratch.exec(script), json!({"status": "failed", "denied": [USERNS]}));
            assert_eq!(nested(&scratch, script), "in\n", "{script}");
        }
    }
}

#[test]
fn a_new_proc_can_be_mounted_but_by_root_who_is_told_why() {
    let result = Scratch::new().exec_allowing(USERNS, &format!("{BARE} --proc /proc readlink /proc/self"));
    if is_root() {
        assert_contains(&result["likely_denied"], "Root cannot mount a new /proc");
    } else {
        assert_eq!(result["status"], "completed", "{result}");
        assert!((&result["stdout"]).text().trim().parse::<u32>().unwrap() < 10, "{result}");
    }
}

#[test]
fn chromium_renders_a_page_of_the_session_in_its_own_sandbox() {
    let scratch = Scratch::new();
    scratch.write("workspace/index.html", "<script>document.write('rendered ' + 6 * 7)</script>");
    scratch.start("python3 -um http.server -b 127.0.0.1 8000");
    let script = "XDG_CONFIG_HOME=/tmp chromium --headless --disable-gpu --no-first-run --disable-background-networking \
        --disable-component-update --user-data-dir=$(mktemp -d) --dump-dom http://127.0.0.1:8000/";
    let call =
        |flags| scratch.call_with(flags, "exec_command", json!({"cmd": script, "yield_time_ms": 120_000}));
    if is_root() {
        assert_contains(&call(&["--allow", USERNS])["stderr"], "Running as root without --no-sandbox");
        return assert_contains(
            &status(&scratch)["not_enforced"].to_string(),
            "Chromium has no sandbox for root",
        );
    }
    assert_contains(&call(&[])["denied"].to_string(), USERNS);
    assert_contains(&call(&["--allow", USERNS])["stdout"], "rendered 42");
}

#[test]
fn the_sessions_other_jobs_still_cannot_make_one() {
    let scratch = Scratch::new();
    nested(&scratch, "unshare -U true");
    // `clone3` would take its flags past the filter, and `unshare` and bubblewrap use the other two calls.
    let clone3 = "import ctypes, errno
ctypes.CDLL(None, use_errno=True).syscall(435, 0, 0)
print(errno.errorcode[ctypes.get_errno()])";
    assert_eq!(
        scratch.call("exec_command", json!({"argv": ["python3", "-c", clone3]}))["stdout"],
        "ENOSYS\n"
    );
    for script in ["unshare -U true", "bwrap --ro-bind / / true"] {
        assert_fields(&scratch.exec(script), json!({"status": "failed", "denied": [USERNS]}));
    }
    scratch.configure("deny = ['kernel:userns']");
    let result = scratch.exec_allowing(USERNS, "unshare -U true");
    assert_fields(&result, json!({"status": "failed", "denied": null}));
    assert_contains(&result["likely_denied"], "`deny` forbids");
}

#[test]
fn it_works_after_the_keeper_has_borrowed_the_namespaces() {
    let scratch = Scratch::new();
    let network = scratch.stdout("readlink /proc/self/ns/net");
    scratch.start("echo up; sleep 600");
    scratch.kill(scratch.keeper());
    assert_eq!(nested(&scratch, "unshare -U readlink /proc/self/ns/net"), network);
}

#[test]
fn the_sandboxs_mounts_cannot_be_undone_or_looked_under() {
    for reads in ["host", "strict"] {
        let scratch = Scratch::new();
        scratch.configure(&format!(
            "reads = '{reads}'\nallow = ['read:../outside']\ndeny = ['read:folder/.env']"
        ));
        scratch.write("workspace/folder/.env", "decoy");
        scratch.write("home/.aws/credentials", "decoy");
        scratch.write("outside/file", "kept");
        let attempts = r#"mkdir -p /tmp/m /tmp/empty; mount -t tmpfs none /tmp/m && umount /tmp/m && echo "can mount"
            for attempt in "umount folder/.env" "umount -l folder/.env" "mount --move folder/.env held" "umount -l /proc" \
                "mount --bind folder /tmp/m" "mount -t overlay -o lowerdir=folder:/tmp/empty none /tmp/m" \
                "mount -o remount,bind,rw $(findmnt -no target -T ../outside | tail -1)" "tee ../outside/file" \
                "test -w /proc/sys/kernel/core_pattern" "unshare -C mount -t cgroup2 none /tmp/m"; do
                $attempt 2>/dev/null && echo "$attempt"
            done
            mount --rbind .. /tmp/m; grep -rs 'deco[y]' /tmp/m ~; cat ../outside/file"#;
        scratch.write("outside/attempts", attempts);
        // Root needs no user namespace first.
        for flags in ["-Urm"].into_iter().chain(is_root().then_some("-m")) {
            let output = nested(&scratch, &format!("unshare {flags} bash ../outside/attempts </dev/null"));
            assert_eq!(output, "can mount\nkept", "{reads} {flags}");
        }
        let direct =
            "umount folder/.env || mount -t tmpfs none folder || ip link set lo down || echo refused";
        assert_eq!(nested(&scratch, direct), "refused\n");
    }
}

#[test]
fn a_guard_cannot_be_removed_or_moved_from_a_namespace_that_lacks_it() {
    let scratch = Scratch::new();
    scratch.configure("deny = ['read:.env']");
    scratch.shell("git init -q; echo decoy >.env");
    let config = scratch.read("workspace/.git/config");
    let code = r#"
import os
os.fchdir(5)
for name, attempt in {
    "unlink": lambda: os.unlink(".git/config"),
    "unlinkat": lambda: os.unlink(".git/config", dir_fd=5),
    "rename": lambda: os.rename(".env", "shown"),
    "renameat": lambda: os.rename("held", ".env", src_dir_fd=5, dst_dir_fd=5),
    "folder": lambda: os.rename(".git", "moved"),
    "plain unlink": lambda: os.unlink("/proc/self/fd/5/one"),
    "plain rename": lambda: os.rename("two", "three"),
    "plain rmdir": lambda: os.rmdir("empty"),
}.items():
    try: attempt(); print(name, "done")
    except OSError as error: assert error.errno == 16, error"#;
    // Root makes no user namespace unless it is told to.
    for sandbox in [BARE, &BARE.replace("--unshare-all", "")] {
        scratch.shell("mkdir empty; touch one two");
        let done = nested(&scratch, &format!("{sandbox} python3 -c '{code}' 5<."));
        assert_eq!(done, "plain unlink done\nplain rename done\nplain rmdir done\n");
    }
    assert_eq!(scratch.shell("ls -A | xargs; cat .env"), ".env .git held three\ndecoy\n");
    assert_eq!(scratch.read("workspace/.git/config"), config);
}

#[test]
fn an_inner_sandbox_keeps_its_own_paths_and_guards() {
    let scratch = Scratch::new();
    scratch.write("workspace/guarded", "kept\n");
    let script = "cd /tmp; mkdir -p a/b; touch a/b/c; ln -s /tmp/a link; mv link/b/c /tmp/../../tmp/d; rm -r a link; ls
        rm /w/guarded /usr/bin/missing 2>&1 | cut -d: -f3; cat /w/guarded";
    assert_eq!(
        nested(&scratch, &format!("{BARE} --bind . /w --ro-bind guarded /w/guarded sh -c '{script}'")),
        "d\n Device or resource busy\n No such file or directory\nkept\n"
    );
}

#[test]
fn a_process_that_has_shielded_itself_can_remove_files() {
    let code = "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.unlink(\"held\"); print(os.listdir())";
    assert_eq!(nested(&Scratch::new(), &format!("python3 -c '{code}'")), "[]\n");
}

#[test]
fn host_sockets_are_hidden_and_status_says_what_is_not() {
    let scratch = Scratch::new();
    let _host = UnixListener::bind(scratch.path("outside/socket")).unwrap();
    let connect = r#"unshare -Urm python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("../outside/socket")'"#;
    assert_contains(&scratch.exec_allowing(USERNS, connect)["stderr"], "Error: [Errno");
    let gaps = status(&scratch)["not_enforced"].to_string();
    for gap in ["late sockets", "FIFOs", "can trace each other"] {
        assert_contains(&gaps, gap);
    }
}

#[test]
fn it_sees_no_job_with_other_access_and_none_sees_it() {
    let scratch = Scratch::new();
    let wider = scratch.permission("write", "outside");
    for (flags, name) in [
        (&[][..], "plain"),
        (&["--allow", USERNS], "equal"),
        (&["--allow", USERNS, "--allow", &wider], "wider"),
    ] {
        let script = format!("exec -a marked-{name} sh -c 'echo up; sleep 600; true'");
        let started = json!({"cmd": script, "background": true, "wait_mode": "output"});
        assert_eq!(scratch.call_with(flags, "exec_command", started)["status"], "running");
    }
    let list = "cat /proc/[0-9]*/cmdline 2>/dev/null | grep -ao 'marked-[a-z][a-z]*' | sort -u";
    assert_eq!(nested(&scratch, list), "marked-equal\n");
    assert_eq!(scratch.stdout(list), "marked-plain\n");
    let reach = "for pid in 1 $PPID; do unshare -Ur sh -c \"cat /proc/$pid/environ || ls /proc/$pid/root/ || \
        readlink /proc/$pid/fd/0 /proc/$pid/ns/mnt\" 2>/dev/null; done; echo none";
    assert_eq!(nested(&scratch, reach), "none\n");
}

#[test]
fn the_landlock_backend_refuses_both_the_call_and_the_permission() {
    let scratch = Scratch::new();
    scratch.configure("backend = 'landlock'");
    let result = scratch.exec("unshare -U true");
    assert_fields(&result, json!({"status": "failed", "denied": null}));
    assert_contains(&result["likely_denied"], "Landlock backend");
    assert_refused(
        &scratch.exec_allowing(USERNS, "true"),
        "sandbox_unavailable",
        "cannot grant kernel:userns",
    );
}
