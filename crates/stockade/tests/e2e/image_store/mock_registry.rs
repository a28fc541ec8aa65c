//! A registry on loopback that has one image, `app:1`, and misbehaves as a test says.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::built::{Built, digest};

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    /// Their names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// How many came before it for this path.
    pub repeats: usize,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value)
    }

    pub fn is_for(&self, blob: &[u8]) -> bool {
        self.path.ends_with(&digest(blob))
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// Only so much of the body is sent.
    pub cut: Option<usize>,
    /// Whether the connection then stays open, until the client hangs up.
    pub stalls: bool,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), cut: None, stalls: false }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

pub struct Registry {
    pub host: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Registry {
    /// `answer` gets each request, and what a sound registry would reply.
    pub fn new(built: &Built, answer: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Self { host: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let shared = Arc::new((built.clone(), answer, Arc::clone(&registry.requests)));
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || {
                    let (built, answer, requests) = &*shared;
                    let mut request = read(&connection)?;
                    let mut requests = requests.lock().unwrap();
                    request.repeats = requests.iter().filter(|earlier| earlier.path == request.path).count();
                    requests.push(request.clone());
                    drop(requests);
                    write(&connection, answer(&request, sound_reply(built, &request))).ok()
                });
            }
        });
        registry
    }

    pub fn reference(&self) -> String {
        format!("{}/app:1", self.host)
    }

    /// Those since the last time.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    pub fn requests(&self, is_wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| is_wanted(request)).cloned().collect()
    }
}

fn sound_reply(built: &Built, request: &Request) -> Reply {
    let blob = request.path.rsplit_once('/').and_then(|(_, digest)| built.blobs().remove(digest));
    let start = request.header("range").strip_prefix("bytes=").and_then(|range| range.strip_suffix('-'));
    match (&*request.path, blob, start.map(|start| start.parse::<usize>().unwrap())) {
        ("/v2/", ..) => Reply::new(200, "{}"),
        ("/v2/app/manifests/1", ..) => {
            Reply::new(200, built.manifest()).with("Docker-Content-Digest", digest(&built.manifest()))
        }
        (_, Some(blob), None) => Reply::new(200, blob),
        (_, Some(blob), Some(start)) => Reply::new(206, &blob[start..])
            .with("Content-Range", format!("bytes {start}-{}/{}", blob.len() - 1, blob.len())),
        _ => Reply::new(404, r#"{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "not \u001b[2Jhere"}]}"#),
    }
}

fn read(connection: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(connection);
    let mut lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let (method, path) = (first.split(' ').next()?.into(), first.split(' ').nth(1)?.into());
    let split = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
    let mut request =
        Request { method, path, headers: lines.filter_map(split).collect(), body: String::new(), repeats: 0 };
    reader
        .take(request.header("content-length").parse().unwrap_or(0))
        .read_to_string(&mut request.body)
        .ok()?;
    Some(request)
}

fn write(
    mut connection: &TcpStream,
    Reply { status, headers, body, cut, stalls }: Reply,
) -> std::io::Result<()> {
    let mut head = format!("HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    connection.write_all(
        &[head.as_bytes(), b"\r\n", &body[..cut.unwrap_or(body.len()).min(body.len())]].concat(),
    )?;
    stalls.then(|| connection.read(&mut [0])).transpose().map(drop)
}
