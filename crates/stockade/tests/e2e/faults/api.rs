//! `stockade serve` and its sandbox API under the faults. Each request has a key, and is repeated as an SDK would.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::load::content;
use super::side::{Side, SideWork};
use crate::support::*;

const OWN: &str = "server";
const TOKEN: &str = "the-token-of-the-campaign";

/// Its method and path, and its body.
type Request = (String, String);

/// A status, and the lines of JSON that have come whole.
type Answer = (u16, Vec<Value>);

/// One session's requests: it is made, gets a file, and runs a job that leaves a mark.
fn requests(name: &str) -> [Request; 3] {
    let job = json!({"cmd": format!("echo >>{name}.runs; cat {name}")});
    [
        ("POST /v1/sessions".into(), json!({"name": name, "terms": {"mode": "workspace"}}).to_string()),
        (format!("PUT /v1/sessions/{name}/file?path={name}"), content(name)),
        (format!("POST /v1/sessions/{name}/jobs"), job.to_string()),
    ]
}

struct Cycle {
    name: String,
    /// For each request, the answer that said that it had succeeded.
    answers: Vec<Answer>,
}

pub struct ApiUser<'a> {
    side: Side<'a>,
    server: Option<Child>,
    cycles: Vec<Cycle>,
    begun: u64,
    completed: u64,
}

impl<'a> ApiUser<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self {
            side: Side::new(scratch, "served", OWN),
            server: None,
            cycles: Vec::new(),
            begun: 0,
            completed: 0,
        }
    }

    fn stop_server(&mut self) {
        self.server
            .take()
            .into_iter()
            .for_each(|mut server| drop(server.kill().and_then(|()| server.wait())));
    }

    fn connect(&mut self) -> Option<UnixStream> {
        let socket = self.side.scratch.path("api.sock");
        if self.server.is_none() {
            let mut command = self.side.command(OWN);
            command
                .args(["serve", "--listen", &format!("unix:{}", socket.display())])
                .env("STOCKADE_TOKEN", TOKEN);
            let server =
                self.server.insert(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
            BufReader::new(server.stdout.take()?).lines().next()?.ok()?;
        }
        UnixStream::connect(socket).ok()
    }

    /// `None` if no answer came, and then the next request gets a new server.
    fn send(&mut self, key: &str, (line, body): &Request) -> Option<Answer> {
        let exchange = |mut stream: UnixStream| {
            let head = format!(
                "{line} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nIdempotency-Key: {key}\r\n\
                 Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            stream.write_all((head + body).as_bytes()).ok()?;
            let mut text = String::new();
            stream.read_to_string(&mut text).ok()?;
            let lines = text.split_once("\r\n\r\n")?.1.lines().flat_map(serde_json::from_str);
            Some((text.get(9..12)?.parse().ok()?, lines.collect()))
        };
        self.connect().and_then(exchange).or_else(|| (self.stop_server(), None).1)
    }

    fn attempt(&mut self, Cycle { name, answers }: &mut Cycle) -> Option<()> {
        for (number, request) in requests(name).iter().enumerate() {
            let key = format!("{name}-{number}");
            let has_succeeded = |(status, lines): &Answer| *status < 300 && !lines.is_empty();
            answers.push((0..2).find_map(|_| self.send(&key, request).filter(has_succeeded))?);
        }
        Some(())
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.side.scratch.path("served").join(file)).ok()
    }
}

fn is_completed((_, events): &Answer) -> bool {
    events.last().is_some_and(|last| last["result"]["status"] == "completed")
}

impl SideWork for ApiUser<'_> {
    fn step(&mut self) {
        self.begun += 1;
        let mut cycle = Cycle { name: format!("a{}x", self.begun), answers: Vec::new() };
        let _cut_off = self.attempt(&mut cycle);
        self.completed += u64::from(cycle.answers.get(2).is_some_and(is_completed));
        self.cycles.push(cycle);
    }

    /// An upload is whole or not there, a job has streamed all its bytes, and a repeat does no work.
    fn audit(&mut self) {
        self.stop_server();
        for Cycle { name, answers } in std::mem::take(&mut self.cycles) {
            let uploaded = self.read(&name);
            assert!(uploaded.map_or(answers.len() < 2, |text| text == content(&name)), "{name}: {answers:?}");
            for (number, (request, (status, first))) in requests(&name).iter().zip(&answers).enumerate() {
                let (status_again, again) = self.send(&format!("{name}-{number}"), request).unwrap();
                // An answer that could not be stored is not made up.
                let outcome = |lines: &[Value]| lines.last().map(|last| last["result"]["status"].clone());
                let has_ended = outcome(first).is_some_and(|status| status == "completed");
                let is_same = (status_again, &again[0]) == (*status, &first[0])
                    && (!has_ended || outcome(&again) == outcome(first));
                let is_honest = is_same || again[0]["error"]["code"] == "unconfirmed";
                assert!(is_honest, "{request:?} got {first:?}, and then {again:?}");
            }
            let runs = self.read(&format!("{name}.runs")).unwrap_or_default().len();
            assert!(runs <= 1, "{name} ran {runs} times");
            if let Some((_, events)) = answers.get(2).filter(|answer| is_completed(answer)) {
                let pieces = events.iter().filter(|event| event["type"] == "output");
                let bytes = pieces.flat_map(|event| BASE64_STANDARD.decode((&event["data"]).text()).unwrap());
                let is_whole =
                    bytes.eq(content(&name).bytes()) || events.iter().any(|event| event["type"] == "gap");
                assert!(runs == 1 && is_whole, "{name}: {events:?}");
            }
        }
        self.stop_server();
        self.side.close();
        self.side.scratch.shell("find ../served -mindepth 1 -delete");
    }

    fn tally(&self) -> (&'static str, u64, u64) {
        ("sessions of the API", self.begun, self.completed)
    }
}
