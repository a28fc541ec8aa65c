//! A flow's MCP servers: both generations, on both transports.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::json;

use super::model::*;
use super::*;

const TOKEN: &str = "a-token-that-looks-harmless";
const HEADERS: &str = "headers = { Authorization = 'Bearer ${DOCS}' }";
const ECHO: &str = "look.up {'$top': 3, 'path': 'a'}";

fn with_server() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("workspace/server.py", include_str!("server.py"));
    scratch
}

/// A server on the host's loopback. It ends when its input closes.
struct Remote {
    origin: String,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Remote {
    fn start(scratch: &Scratch, generation: &str) -> Self {
        let mut command = scratch.command("python3");
        command.args(["server.py", generation, "http"]).env("TOKEN", TOKEN);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut port) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        output.read_line(&mut port).unwrap();
        Self { origin: format!("http://127.0.0.1:{}", port.trim()), child, output }
    }

    /// Returns what it has printed.
    fn stop(mut self) -> String {
        self.child.wait().unwrap();
        let mut printed = String::new();
        self.output.read_to_string(&mut printed).unwrap();
        printed
    }
}

/// Calls the first tool that it is offered from a server, and answers with the result.
fn caller() -> Model {
    Model::start(|request, _| match request.turn() {
        0 => {
            let (name, _) = request.tools().find(|(name, _)| name.contains("__")).unwrap();
            exec("env >env.txt").call(name, json!({"_top": 3, "path": "a"}))
        }
        _ => say(&request.results()[1]),
    })
}

fn run_with(scratch: &Scratch, model: &Model, service: &str, server: &str, token: &str) -> Value {
    let step = "[[steps]]\nname = 's'\nprompt = 'Go.'\nmcp = ['1docs']\ntools = ['exec_command']";
    write_flow(scratch, model, service, "budget_usd = 1", &format!("[mcp.1docs]\n{server}\n{step}"));
    let mut command = flow_command(scratch, &[]);
    command.env("DOCS", token);
    report(command)
}

fn command(generation: &str) -> String {
    format!("command = ['python3', 'server.py', '{generation}', 'stdio']")
}

fn heard(scratch: &Scratch) -> String {
    scratch.read("workspace/heard").trim().replace('\n', " ")
}

fn call_local(generation: &str, service: &str) -> (Scratch, Model) {
    let (scratch, model) = (with_server(), caller());
    let report = run_with(&scratch, &model, service, &command(generation), "");
    assert_fields(&report["steps"][0], json!({"error": null, "conclusion": ECHO}));
    assert_eq!(scratch.shell("$STOCKADE ps | grep -c running || true"), "0\n");
    (scratch, model)
}

#[test]
fn a_command_may_speak_either_generation_and_an_old_one_is_not_probed() {
    let (old, new) = ("start initialize", "start initialize start server/discover");
    for (generation, greeting) in [("old", old), ("deaf", old), ("new", new), ("curt", new)] {
        assert_eq!(heard(&call_local(generation, "openai").0), format!("{greeting} tools/list tools/call"));
    }
}

#[test]
fn a_command_that_fails_is_quoted_and_started_again_only_if_it_answered() {
    for (generation, cause, requests) in [
        ("broken", "No database", "start"),
        ("unwilling", "No licence", "start initialize start server/discover"),
    ] {
        let scratch = with_server();
        assert_failed(&run_with(&scratch, &caller(), "openai", &command(generation), "")["steps"][0], cause);
        assert_eq!(heard(&scratch), requests);
    }
}

#[test]
fn awkward_names_and_schemas_are_made_acceptable_to_each_api() {
    for service in ["anthropic", "openai", "openai-responses", "gemini"] {
        let request = call_local("old", service).1.requests().remove(0);
        let tools: Vec<_> = request.tools().skip(1).collect();
        assert_eq!([tools[0].0, tools[1].0], ["_1docs__look_up", "_1docs__look_up_1"]);
        let text = json!({"type": "string"});
        let properties = json!({"_top": {"type": "integer"}, "tags": {"type": "array", "items": {}}, "path": text, "url": text});
        assert_eq!(*tools[0].1, json!({"type": "object", "properties": properties}));
        assert_contains(&request.body.to_string(), "one of these forms: {path} or {url}");
    }
}

#[test]
fn a_url_may_speak_either_generation_and_its_token_stays_secret() {
    for (generation, printed) in [("old", "closed one\n"), ("new", "")] {
        let (scratch, model) = (with_server(), caller());
        let remote = Remote::start(&scratch, generation);
        let server = format!("url = '{}/mcp'\n{HEADERS}", remote.origin);
        let report = run_with(&scratch, &model, "anthropic", &server, TOKEN);
        let conclusion = format!("{ECHO} Bearer [secret:DOCS]");
        assert_fields(&report["steps"][0], json!({"error": null, "conclusion": conclusion}));
        let seen = [
            scratch.read("workspace/env.txt"),
            json!(trace(&scratch)).to_string(),
            model.requests()[1].body.to_string(),
        ];
        assert!(seen[0].contains("PATH=") && !seen.concat().contains(TOKEN), "{seen:?}");
        assert_eq!(remote.stop(), printed);
    }
}

#[test]
fn a_variable_may_stand_for_the_whole_url() {
    let (scratch, model) = (with_server(), caller());
    let remote = Remote::start(&scratch, "new");
    let server = format!("url = '${{ADDRESS}}'\n{HEADERS}");
    let step = "[[steps]]\nname = 's'\nprompt = 'Go.'\nmcp = ['docs']\ntools = ['exec_command']";
    write_flow(&scratch, &model, "openai", "budget_usd = 1", &format!("[mcp.docs]\n{server}\n{step}"));
    let run = |address: &str| {
        let mut command = flow_command(&scratch, &[]);
        command.env("DOCS", TOKEN).env("ADDRESS", address);
        report(command)
    };
    assert_refused(&run("docs/mcp"), "invalid_config", "once its variables are filled in");
    assert_completed(&run(&format!("{}/mcp", remote.origin))["steps"][0]);
    remote.stop();
}

#[test]
fn a_url_that_cannot_be_used_fails_the_step_before_any_request() {
    let (scratch, model) = (with_server(), caller());
    let remote = Remote::start(&scratch, "new");
    for (path, token, cause) in [
        ("mcp", "another-token", "Check its `headers`"),
        ("moved", TOKEN, "redirects elsewhere"),
        ("missing", TOKEN, "404"),
    ] {
        let server = format!("url = '{}/{path}'\n{HEADERS}", remote.origin);
        let step = run_with(&scratch, &model, "openai", &server, token)["steps"][0].take();
        assert_failed(&step, cause);
        let error = step["error"].as_str().unwrap();
        assert!(error.len() < 1200 && !error.contains(&TOKEN[..4]), "{error}");
    }
    assert!(model.requests().is_empty());
    remote.stop();
}

#[test]
fn a_url_is_refused_where_the_policy_forbids_it_or_its_variable_is_missing() {
    let (scratch, model) = (with_server(), caller());
    let remote = Remote::start(&scratch, "new");
    let server = format!("url = '{}/mcp'\n{HEADERS}", remote.origin);
    for (config, token, code, cause) in [
        ("", "", "invalid_config", "Set DOCS"),
        ("", "two\nlines", "invalid_config", "cannot be sent"),
        ("deny = ['net:127.0.0.1']", TOKEN, "not_permitted", "`deny` forbids net:127.0.0.1"),
        ("deny = ['net:*']", TOKEN, "not_permitted", "`deny` forbids net:127.0.0.1"),
        ("deny = ['http:POST:127.0.0.1/mcp']", TOKEN, "not_permitted", "`deny` forbids http:POST:127.0.0.1"),
        ("approvals = 'always'", TOKEN, "not_permitted", "cannot be put to a person"),
    ] {
        scratch.configure(config);
        assert_refused(&run_with(&scratch, &model, "openai", &server, token), code, cause);
    }
    assert!(model.requests().is_empty());
    remote.stop();
}

#[test]
fn each_fault_in_a_server_is_named() {
    let (scratch, model) = (Scratch::new(), caller());
    let url = format!("url = '{}'", model.url);
    for (server, fault) in [
        (String::new(), "needs a program, unless it has a `url`"),
        (format!("{url}\ncommand = ['x']"), "Give only one of them"),
        (format!("{url}\nenv = ['A=1']"), "are for a `command`"),
        (format!("command = ['x']\n{HEADERS}"), "are for a `url`"),
        ("url = 'docs/mcp'".into(), "must start with http"),
        (url.replace("//", "//me:word@"), "cannot hold a user or a password"),
        (format!("{url}\nheaders.Authorization = 'Bearer 123'"), "a secret does not belong in the file"),
        (format!("{url}\nheaders.Key = '${{A'"), "a variable is written ${NAME}"),
        (format!("{url}\nheaders.'A B' = 'x'"), "cannot be sent"),
    ] {
        let rest = format!("[mcp.docs]\n{server}\n[[steps]]\nname = 's'\nprompt = 'Go.'");
        write_flow(&scratch, &model, "openai", "budget_usd = 1", &rest);
        assert_contains(&scratch.shell("! $STOCKADE flow check ../outside/flow.toml 2>&1"), fault);
    }
}
