//! What commands see and keep.

use super::*;

#[test]
fn commands_are_root_in_the_image_and_their_changes_last_until_the_drop() {
    let scratch = in_image();
    let here = scratch.path("workspace");
    assert_eq!(
        scratch.stdout("id -un; cat /etc/release; pwd"),
        format!("root\nbusybox\n{}\n", here.display())
    );
    scratch.stdout(
        "echo mine >/etc/release; rm /var/lib/data; echo t >/tmp/t; mv /var/lib /var/moved; echo w >made",
    );
    assert_eq!(scratch.read("workspace/made"), "w\n");

    scratch.kill(scratch.keeper());
    assert_eq!(
        scratch.stdout("cat /etc/release /tmp/t; find /var/moved; ls /var/lib 2>&1 | wc -l"),
        "mine\nt\n/var/moved\n1\n"
    );
    let image = format!("docker-archive:{}", scratch.path("busybox.tar").display());
    let other = scratch.call_with(
        &["--session", "other", "--image", &image],
        "exec_command",
        json!({"cmd": "cat /etc/release"}),
    );
    assert_fields(&other, json!({"stdout": "busybox\n"}));
    assert_eq!(scratch.json(&["sessions"])["sessions"][0]["image"], image);

    assert_fields(&scratch.json(&["drop", "default", "other"]), json!({"notes": []}));
    assert_eq!(scratch.shell("ls ../state/images/roots"), "");
    assert_eq!(scratch.stdout("[ -e /bin/bash ] && echo host"), "host\n");
}

#[test]
fn nothing_of_the_host_shows_but_the_workspace_and_what_permissions_name() {
    let scratch = in_image();
    scratch.write("outside/data", "granted\n");
    scratch.write("home/notes", "private");
    assert_eq!(scratch.stdout("ls ..; ls /usr 2>/dev/null | wc -l"), "workspace\n0\n");
    let (read, write) = (scratch.permission("read", "outside"), scratch.permission("write", "outside"));
    let reading = scratch.exec_allowing(&read, "cat ../outside/data; echo x >../outside/data");
    assert_fields(
        &reading,
        json!({"status": "failed", "stdout": "granted\n", "denied": [scratch.permission("write", "outside/data")]}),
    );
    assert_fields(
        &scratch.exec_allowing(&write, "echo new >../outside/data"),
        json!({"status": "completed"}),
    );
    assert_eq!(scratch.read("outside/data"), "new\n");

    // Without the permission, that path is the image's own.
    scratch.stdout("echo inside >../outside/data; mkdir ../home; echo inside >../home/notes");
    assert_eq!([scratch.read("outside/data"), scratch.read("home/notes")], ["new\n", "private"]);
}

#[test]
fn a_grant_through_a_link_covers_nothing_of_the_images() {
    let scratch = in_image();
    scratch.write("outside/data", "granted\n");
    scratch.shell("ln -s outside ../link");
    let through = scratch.permission("read", "link");
    assert_fields(&scratch.exec_allowing(&through, "cat ../link/data"), json!({"stdout": "granted\n"}));
    assert_fields(&scratch.exec_allowing(&through, "cat ../link/data"), json!({"stdout": "granted\n"}));
    scratch.stdout("rm ../link; mkdir ../link; echo own >../link/data");
    assert_fields(&scratch.exec_allowing(&through, "cat ../link/data"), json!({"stdout": "own\n"}));

    scratch.stdout("rmdir ../outside; echo file >../outside");
    assert_refused(
        &scratch.exec_allowing(&through, "true"),
        "sandbox_unavailable",
        "the image has a file or a link",
    );
    assert_eq!(scratch.stdout("cat ../outside"), "file\n");
}

#[test]
fn the_environment_is_the_images_and_only_a_secret_comes_from_the_host() {
    let scratch = in_image();
    let printed = scratch.shell(
        r#"export OF_HOST=1 MY_TOKEN=abcdefghijklmnop
        $STOCKADE run -c 'echo "$FROM_IMAGE $HOME $PATH $PAGER [$OF_HOST$MY_TOKEN$STOCKADE]"'
        $STOCKADE --allow secret:MY_TOKEN run -c 'echo ${#MY_TOKEN} $MY_TOKEN'"#,
    );
    let (plain, granted) = printed.split_once('\n').unwrap();
    assert_eq!(plain, "yes /root /bin cat []");
    assert!(granted.starts_with("16 ") && !granted.contains("abcdef"), "{granted}");
}

#[test]
fn root_inside_cannot_loosen_the_sandbox_or_move_the_workspace_from_its_guards() {
    let scratch = in_image();
    scratch.shell("git init -q; echo 'deny = [\"read:.env\"]' >stockade.toml; echo hidden >.env");
    let top = scratch.path("").display().to_string();
    for script in [
        "mount -t tmpfs none /tmp".into(),
        "umount .git/hooks".into(),
        "chroot /tmp /bin/true".into(),
        "mknod /tmp/null c 1 3".into(),
        "unshare -U true".into(),
        "echo x >.git/hooks/pre-commit".into(),
        "echo >>stockade.toml".into(),
        "grep hidden .env".into(),
        "cat /proc/1/environ".into(),
        format!("mv {top} /moved && [ -e /moved/workspace/held ]"),
    ] {
        assert_eq!(scratch.exec(&script)["status"], "failed", "{script}");
    }
    assert!(!scratch.path("workspace/.git/hooks/pre-commit").exists());
}

#[test]
fn in_the_read_only_mode_only_the_image_is_writable() {
    let scratch = in_image();
    let result = scratch.call_with(
        &["--mode", "read-only"],
        "exec_command",
        json!({"cmd": "echo a >/a && cat /a; touch b"}),
    );
    assert_fields(&result, json!({"status": "failed", "stdout": "a\n"}));
    assert!(!scratch.path("workspace/b").exists());
}

#[test]
fn status_says_what_the_image_lacks() {
    let scratch = in_image();
    let lacks = |session| {
        scratch.call_with(&["--session", session], "sandbox_status", json!({}))["not_enforced"].to_string()
    };
    assert_contains(&lacks("default"), "the image has no bash, so scripts run in /bin/sh");
    assert_refused(
        &scratch.call("exec_command", json!({"cmd": "cd /", "context": "a"})),
        "invalid_argument",
        "needs bash",
    );

    let bare = build_image(&scratch, "bare", "rm bin/sh", json!({}));
    let flags = ["--session", "bare", "--image", &bare];
    assert_refused(
        &scratch.call_with(&flags, "exec_command", json!({"cmd": "true"})),
        "invalid_config",
        "has no shell",
    );
    assert_fields(
        &scratch.call_with(&flags, "exec_command", json!({"argv": ["echo", "hi"]})),
        json!({"stdout": "hi\n"}),
    );
    assert_contains(&lacks("bare"), "only with its arguments");
}

#[test]
fn an_image_whose_links_lie_on_the_way_to_the_workspace_works() {
    let scratch = Scratch::new();
    let first = scratch.path("").components().nth(1).unwrap().as_os_str().display().to_string();
    let extra = format!(
        "mkdir -p {first}; mv {first} elsewhere; ln -s elsewhere {first}; ln -s /run/none etc/resolv.conf"
    );
    let image = build_image(&scratch, "linked", &extra, json!({}));
    let result = scratch.call_with(
        &["--image", &image],
        "exec_command",
        json!({"cmd": "ls; grep -c nameserver /etc/resolv.conf"}),
    );
    assert_fields(&result, json!({"stdout": "held\n1\n"}));
}
