//! What it costs that the gate ends TLS and adds a secret. The client is curl, and the server is on the loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Barrier};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::measure::{Schedule, compare};
use crate::scratch::Scratch;
use crate::subjects::expect_output;

const TOKEN: &str = "a-token-of-the-benchmark";
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";
const REQUESTS: usize = 10_000;
const MEBIBYTES: usize = 1024;
const CONNECTIONS: usize = 500;

fn answer(client: TcpStream, config: Arc<ServerConfig>, all: &Barrier) -> Result<()> {
    client.set_nodelay(true)?;
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config)?, client));
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(stream.read_line(&mut head)? > 0, "the client has left");
        }
        ensure!(head.contains(TOKEN), "the token is missing");
        let stream = stream.get_mut();
        if head.starts_with("GET /large") {
            // Random-looking, so that the search for an echo has its usual work.
            let mebibyte =
                Vec::from_iter((0..1u32 << 20).map(|at| (at.wrapping_mul(2_654_435_761) >> 13) as u8));
            stream.write_all(
                format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", MEBIBYTES << 20).as_bytes(),
            )?;
            (0..MEBIBYTES).try_for_each(|_| stream.write_all(&mebibyte))?;
        } else {
            if head.starts_with("GET /together") {
                all.wait();
            }
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n.")?;
        }
        stream.flush()?;
    }
}

/// Returns its port. The host is to trust the file `server.pem`.
fn start_server(scratch: &Scratch) -> Result<u16> {
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let lines = String::from_iter(own.cert.der().chunks(48).map(|line| STANDARD.encode(line) + "\n"));
    // A job's list has the system's authorities too, and curl reads it for each connection.
    let system = std::fs::read_to_string(SYSTEM_AUTHORITIES).unwrap_or_default();
    std::fs::write(
        scratch.path("server.pem"),
        format!("{system}-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n"),
    )?;
    let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.into()], key)?;
    let (server, config, all) =
        (TcpListener::bind("127.0.0.1:0")?, Arc::new(config), Arc::new(Barrier::new(CONNECTIONS)));
    rustix::net::listen(&server, 1024)?;
    let port = server.local_addr()?.port();
    std::thread::spawn(move || {
        for client in server.incoming().flatten() {
            let (config, all) = (Arc::clone(&config), Arc::clone(&all));
            std::thread::spawn(move || answer(client, config, &all));
        }
    });
    Ok(port)
}

pub fn inspected(scratch: &Scratch) -> Result<()> {
    let port = start_server(scratch)?;
    let run = |mut bash: Command, script: &str, expected: &str| {
        let script = format!(
            r#"get() {{ curl -sS -H "Authorization: Bearer $TOKEN" "${{@:2}}" "https://localhost:{port}/$1"; }}; {script}"#
        );
        let authority = ["SSL_CERT_FILE", "CURL_CA_BUNDLE"].map(|name| (name, scratch.path("server.pem")));
        expect_output(bash.env("TOKEN", TOKEN).envs(authority).args(["-c", &script]), expected)
    };
    let row = |title: &str, script: &str, expected: usize, samples| {
        let mut gated = || {
            let mut command = scratch.stockade();
            command.args(["--allow", &format!("secret:TOKEN@localhost:{port}"), "run", "--", "bash"]);
            run(command, script, &expected.to_string())
        };
        let mut direct = || run(scratch.command("bash"), script, &expected.to_string());
        compare(title, "direct TLS", Schedule::long(samples), &mut gated, &mut direct)
    };
    let peak = |title: &str| {
        let gate = scratch.all_processes().into_iter().find(|process| process.name() == "stockade-gate");
        let peak = gate.context("there is no gate")?.mebibytes("status", "VmHWM:")?;
        println!("| The gate's peak resident memory, {title} | {peak:.1} MiB | | |");
        anyhow::Ok(())
    };
    let count = "wc -c | tr -d '\\n'";
    row(
        "10,000 small requests on a kept connection",
        &format!("get 'small?[1-{REQUESTS}]' | {count}"),
        REQUESTS,
        7,
    )?;
    peak("after those")?;
    row("A download of 1 GiB", "get large -o /dev/null -w '%{size_download}'", MEBIBYTES << 20, 7)?;
    peak("after that")?;
    // One curl makes at most 300.
    let half = format!(
        "get 'together?[1-{}]' --no-progress-meter -Z --parallel-immediate --parallel-max 300",
        CONNECTIONS / 2
    );
    row("500 connections, all open at once", &format!("({half} & {half}; wait) | {count}"), CONNECTIONS, 1)?;
    peak("with those")
}
