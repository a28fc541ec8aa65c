//! What the sandbox costs real work: a download through the gate, and a build.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::measure::{Schedule, compare};
use crate::scratch::Scratch;
use crate::subjects::expect_output;

const MEBIBYTES: usize = 2048;

pub fn download(scratch: &Scratch) -> Result<()> {
    let server = TcpListener::bind("127.0.0.1:0")?;
    let port = server.local_addr()?.port();
    std::thread::spawn(move || {
        let mebibyte = vec![7; 1 << 20];
        for mut client in server.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = write!(client, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", MEBIBYTES << 20);
            let _ = (0..MEBIBYTES).try_for_each(|_| client.write_all(&mebibyte));
        }
    });
    let (url, permission) = (format!("http://127.0.0.1:{port}/"), format!("net:localhost:{port}"));
    let (curl, size) =
        (["-sS", "-o", "/dev/null", "-w", "%{size_download}", &url], (MEBIBYTES << 20).to_string());
    let mut gated = || {
        expect_output(
            scratch.stockade().args(["--allow", &permission, "run", "--", "curl"]).args(curl),
            &size,
        )
    };
    let mut direct = || expect_output(scratch.command("curl").args(curl), &size);
    compare(
        "2 GiB with `curl` through the gate",
        "direct loopback",
        Schedule::long(7),
        &mut gated,
        &mut direct,
    )
}

pub fn build_in_fork(scratch: &Scratch) -> Result<()> {
    ensure!(scratch.stockade().args(["fork", "builder"]).output()?.status.success(), "no fork was made");
    build(scratch, "builder", "A full `cargo build` in a fork")
}

/// Builds this checkout's policy crate and its dependencies from nothing, with the user's own toolchain and caches.
pub fn build(scratch: &Scratch, session: &str, title: &str) -> Result<()> {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("../policy/Cargo.toml");
    let script = r#"rm -rf target; cargo build --quiet --frozen --manifest-path "$0" --target-dir target &&
        test -e target/debug/libstockade_policy.rlib"#;
    let build = |mut command: Command| {
        command.envs(
            ["HOME", "PATH", "CARGO_HOME", "RUSTUP_HOME"]
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        expect_output(command.args(["-c", script]).arg(&manifest), "")
    };
    let mut inside = || {
        let mut command = scratch.stockade();
        command.args(["--session", session, "run", "--", "bash"]);
        build(command)
    };
    compare(title, "outside", Schedule::long(7), &mut inside, &mut || build(scratch.command("bash")))
}
