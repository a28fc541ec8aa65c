//! Jobs that fetch through the gate under the faults, from three servers that the campaign has made.

use fastrand::Rng;
use serde_json::{Value, json};

use super::side::{Side, SideWork, result_of};
use crate::image_store::built::Built;
use crate::image_store::mock_registry::{Registry, Reply};
use crate::support::*;

const OWN: &str = "fetcher";
const SECRET: &str = "the-value-that-no-job-sees";

/// One line, since a result folds those that repeat.
fn content(name: &str) -> String {
    format!("<{}>\n", name.repeat(20))
}

/// It answers with what the path's last part stands for, after the header that may hold the secret.
fn server() -> Registry {
    Registry::new(&Built::of(&[]), |request, _| {
        let name = request.path.rsplit('/').next().unwrap();
        Reply::new(200, format!("{}\n{}", request.header("authorization"), content(name)))
    })
}

fn address(server: &Registry) -> String {
    server.host.replace("127.0.0.1", "localhost")
}

pub struct Fetcher<'a> {
    side: Side<'a>,
    random: Rng,
    /// The gate passes its bytes on.
    relayed: Registry,
    /// The gate adds the secret, and allows only `GET /open`.
    inspected: Registry,
    forbidden: Registry,
    /// Each job's name, and its result unless the caller was killed.
    fetches: Vec<(String, Option<Value>)>,
    begun: u64,
    fetched: u64,
}

impl<'a> Fetcher<'a> {
    pub fn new(scratch: &'a Scratch, random: Rng) -> Self {
        let (side, [relayed, inspected, forbidden]) =
            (Side::new(scratch, "gated", OWN), [(); 3].map(|()| server()));
        Self { side, random, relayed, inspected, forbidden, fetches: Vec::new(), begun: 0, fetched: 0 }
    }

    /// Returns whether the job has completed.
    fn fetch(&mut self, name: String, is_inspected: bool) -> bool {
        let [relayed, inspected, forbidden] = [&self.relayed, &self.inspected, &self.forbidden].map(address);
        let script = format!(
            r#"get() {{ curl -sf --max-time 20 -H "Authorization: $TOKEN" "$@"; }}
            get {forbidden}/{name} {inspected}/closed/{name}; get -X DELETE {inspected}/open/{name}
            get {}/open/{name}"#,
            if is_inspected { &inspected } else { &relayed }
        );
        let mut command = self.side.command(OWN);
        for permission in [
            format!("net:{relayed}"),
            format!("secret:TOKEN@{inspected}"),
            format!("http:GET:{inspected}/open"),
        ] {
            command.args(["--allow", &permission]);
        }
        let request = json!({"cmd": script, "wait_mode": "completion"}).to_string();
        let result = result_of(command.env("TOKEN", SECRET).args(["call", "exec_command", &request])).ok();
        let is_completed = result.as_ref().is_some_and(|result| result["status"] == "completed");
        self.fetches.push((name, result));
        is_completed
    }
}

impl SideWork for Fetcher<'_> {
    fn step(&mut self) {
        self.begun += 1;
        let (name, is_inspected) = (format!("g{}x", self.begun), self.random.bool());
        self.fetched += u64::from(self.fetch(name, is_inspected));
    }

    /// No denied request has arrived, the secret has gone only to its host, and each result agrees with the servers.
    fn audit(&mut self) {
        self.side.run_calmly(OWN, &["stop", "--all"]);
        assert!(self.fetch("calm".into(), true), "the gate has not come back: {:?}", self.fetches.last());
        self.side.close();

        let (relayed, inspected) = (self.relayed.take_requests(), self.inspected.take_requests());
        assert_eq!(self.forbidden.take_requests().len(), 0, "a forbidden server was reached");
        assert!(relayed.iter().all(|request| !request.header("authorization").contains(SECRET)));
        for request in &inspected {
            let is_allowed = request.method == "GET" && request.path.starts_with("/open/");
            assert!(is_allowed && request.header("authorization") == SECRET, "{request:?}");
        }
        for (name, result) in std::mem::take(&mut self.fetches) {
            let arrivals =
                relayed.iter().chain(&inspected).filter(|request| request.path.ends_with(&name)).count();
            let result = result.unwrap_or_default();
            let allowed = match result["status"].as_str() {
                Some("completed") => 1..=1,
                Some("refused") => 0..=0,
                _ => 0..=1,
            };
            assert!(allowed.contains(&arrivals), "{name} has arrived {arrivals} times: {result}");
            assert!(!result.to_string().contains(SECRET), "{result}");
            let is_whole = (&result["stdout"]).text().ends_with(&content(&name));
            let is_told = result["notes"].to_string().contains("stored");
            assert!(is_whole || result["status"] != "completed" || is_told, "{result}");
            let denied = result["denied_seen"].as_array().into_iter().flatten();
            let is_allowed = |text: &Value| *text == format!("net:{}", address(&self.relayed));
            assert!(!denied.into_iter().any(is_allowed), "what was allowed is called denied: {result}");
        }
    }

    fn tally(&self) -> (&'static str, u64, u64) {
        ("fetches through the gate", self.begun, self.fetched)
    }
}
