//! Sessions whose root is an image. The image here is BusyBox, with no bash.

mod choosing;
mod forks;
mod root;
mod tools;
mod users;
mod without_workspace;

use serde_json::{Value, json};

use crate::support::*;

/// It has the user bob, who owns `/app` and `/home/bob`.
const ROOT: &str = r#"
    mkdir -p bin etc root var/lib; cp "$(command -v busybox)" bin
    for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "bin/$applet"; done
    printf 'root:x:0:0::/root:/bin/sh\nbob:x:1000:1000::/home/bob:/bin/sh\n' >etc/passwd
    printf 'root:x:0:\nbob:x:1000:\n' >etc/group
    echo busybox >etc/release; echo kept >var/lib/data"#;

/// Makes an archive of an image in the scratch folder, and returns its reference. `extra` runs in its root.
fn build_image(scratch: &Scratch, name: &str, extra: &str, settings: Value) -> String {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let rootfs = json!({"type": "layers", "diff_ids": ["sha256:DIGEST"]});
    let config = json!({"architecture": architecture, "os": "linux", "config": settings, "rootfs": rootfs});
    scratch.write(&format!("{name}/config.json"), config.to_string());
    scratch
        .write(&format!("{name}/manifest.json"), r#"[{"Config": "config.json", "Layers": ["layer.tar"]}]"#);
    scratch.shell(&format!(
        r#"set -e; umask 022; cd ../{name}; mkdir -p root bobs/app/src bobs/home/bob; (cd root; {ROOT}; {extra})
        echo shipped >bobs/app/src/main.txt; echo old >bobs/app/old.txt; chmod 600 bobs/app/old.txt
        tar -cf layer.tar --owner 0 --group 0 --numeric-owner -C root .
        tar -rf layer.tar --owner 1000 --group 1000 --numeric-owner -C bobs app home/bob
        sed -i "s/DIGEST/$(sha256sum <layer.tar | cut -c-64)/" config.json
        tar -cf ../{name}.tar manifest.json config.json layer.tar; rm -r root bobs layer.tar"#
    ));
    format!("docker-archive:{}", scratch.path(&format!("{name}.tar")).display())
}

pub fn busybox(scratch: &Scratch) -> String {
    build_image(
        scratch,
        "busybox",
        ":",
        json!({"Env": ["PATH=/bin", "FROM_IMAGE=yes"], "WorkingDir": "/app"}),
    )
}

/// The default session has the image.
fn in_image() -> Scratch {
    let scratch = Scratch::new();
    let first =
        scratch.call_with(&["--image", &busybox(&scratch)], "exec_command", json!({"argv": ["true"]}));
    assert_fields(&first, json!({"status": "completed"}));
    scratch
}

/// They are for root, and for a user with subordinate ids.
fn has_real_users(scratch: &Scratch) -> bool {
    scratch.call("sandbox_status", json!({}))["enforced"].to_string().contains("owners and `su` are real")
}
