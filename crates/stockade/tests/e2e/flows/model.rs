//! A scripted model on loopback, in both wire formats.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub head: String,
    pub body: Value,
    pub bytes: u64,
}

impl Request {
    pub fn prompt(&self) -> String {
        let content = &self.messages().iter().find(|message| message["role"] == "user").unwrap()["content"];
        content.as_str().or(content[0]["text"].as_str()).unwrap().into()
    }

    /// How many replies it already holds.
    pub fn turn(&self) -> usize {
        self.messages().iter().filter(|message| message["role"] == "assistant").count()
    }

    pub fn cap(&self) -> u64 {
        self.body["max_tokens"].as_u64().unwrap()
    }

    /// Each tool result's text, oldest first.
    pub fn results(&self) -> Vec<String> {
        let blocks = self.messages().iter().flat_map(|message| {
            message["content"].as_array().map_or(std::slice::from_ref(message), |blocks| blocks)
        });
        let results = blocks.filter(|block| block["role"] == "tool" || block["type"] == "tool_result");
        results.map(|block| block["content"].as_str().unwrap_or_default().into()).collect()
    }

    fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum End {
    #[default]
    Normal,
    CutOff,
    Refusal,
    Dropped,
    Overloaded,
    Silent,
}

#[derive(Clone, Default)]
pub struct Reply {
    pub texts: Vec<String>,
    pub calls: Vec<(String, String)>,
    /// Input, cache reads, cache writes and output.
    pub usage: [u64; 4],
    pub end: End,
    /// A status line's code, further headers, and a body.
    pub error: Option<(u16, &'static str, String)>,
}

pub fn say(text: &str) -> Reply {
    Reply { texts: vec![text.into()], usage: [10, 0, 0, 10], ..Reply::default() }
}

pub fn reject(status: u16, headers: &'static str, message: &str) -> Reply {
    Reply {
        error: Some((status, headers, json!({"error": {"message": message}}).to_string())),
        ..Reply::default()
    }
}

pub fn exec(script: &str) -> Reply {
    say("").call("exec_command", json!({"cmd": script}))
}

impl Reply {
    pub fn call(mut self, tool: &str, arguments: Value) -> Self {
        self.calls
            .push((tool.into(), arguments.as_str().map_or_else(|| arguments.to_string(), String::from)));
        self
    }

    pub fn ending(self, end: End) -> Self {
        Self { end, ..self }
    }

    /// What comes before the end, and the end.
    fn anthropic(&self) -> [Vec<Value>; 2] {
        let [input, read, write, output] = self.usage;
        let usage = json!({"input_tokens": input, "cache_read_input_tokens": read, "cache_creation_input_tokens": write, "output_tokens": 0});
        let mut events =
            vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
        let texts = self.texts.iter().map(|text| (json!({"type": "text", "text": ""}), "text", text));
        let calls = self.calls.iter().enumerate().map(|(id, (name, arguments))| {
            (
                json!({"type": "tool_use", "id": format!("c{id}"), "name": name, "input": {}}),
                "partial_json",
                arguments,
            )
        });
        for (index, (block, field, content)) in texts.chain(calls).enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(
                halves(content).map(
                    |part| json!({"type": "content_block_delta", "index": index, "delta": {field: part}}),
                ),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let stop = self.stop(["max_tokens", "refusal", "end_turn", "tool_use"]);
        let last = json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output}});
        [events, vec![last, json!({"type": "message_stop"})]]
    }

    fn openai(&self) -> [Vec<Value>; 2] {
        let [input, read, write, output] = self.usage;
        let mut deltas: Vec<Value> =
            self.texts.iter().flat_map(|text| halves(text)).map(|part| json!({"content": part})).collect();
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            deltas.push(json!({"tool_calls": [{"index": index, "id": format!("c{index}"), "function": {"name": name}}]}));
            deltas.extend(
                halves(arguments)
                    .map(|part| json!({"tool_calls": [{"index": index, "function": {"arguments": part}}]})),
            );
        }
        let stop = self.stop(["length", "content_filter", "stop", "tool_calls"]);
        let details = json!({"cached_tokens": read, "cache_write_tokens": write});
        let usage = json!({"prompt_tokens": input + read + write, "completion_tokens": output, "prompt_tokens_details": details});
        let end = vec![
            json!({"choices": [{"delta": {}, "finish_reason": stop}]}),
            json!({"choices": [], "usage": usage}),
            json!("[DONE]"),
        ];
        [deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]})).collect(), end]
    }

    fn stop(&self, [cut_off, refusal, done, calls]: [&'static str; 4]) -> &'static str {
        match self.end {
            End::CutOff => cut_off,
            End::Refusal => refusal,
            _ if self.calls.is_empty() => done,
            _ => calls,
        }
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

pub struct Model {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Model {
    /// `script` also gets how many requests came before.
    pub fn start(script: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, script) = (Arc::clone(&model.requests), Arc::new(script));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, script) = (Arc::clone(&requests), Arc::clone(&script));
                std::thread::spawn(move || {
                    let request = receive(&stream)?;
                    let mut all = requests.lock().unwrap();
                    all.push(request.clone());
                    let number = all.len() - 1;
                    drop(all);
                    respond(stream, &request, script(&request, number)).ok()
                });
            }
        });
        model
    }

    pub fn replying(replies: Vec<Reply>) -> Self {
        Self::start(move |_, number| replies[number].clone())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn receive(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head = (&mut reader)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n");
    let bytes = head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?;
    Some(Request { body: serde_json::from_reader(reader.take(bytes)).ok()?, head, bytes })
}

fn respond(mut stream: TcpStream, request: &Request, reply: Reply) -> std::io::Result<()> {
    if let Some((status, headers, body)) = &reply.error {
        return write!(stream, "HTTP/1.1 {status} No\r\n{headers}connection: close\r\n\r\n{body}");
    }
    let [mut events, end] =
        if request.head.starts_with("POST /v1/messages ") { reply.anthropic() } else { reply.openai() };
    match reply.end {
        End::Dropped | End::Silent => {}
        End::Overloaded => {
            events.push(json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}))
        }
        _ => events.extend(end),
    }
    let line = |event: &Value| {
        format!("data: {}\n\n", event.as_str().map_or_else(|| event.to_string(), String::from))
    };
    let text: String = events.iter().map(line).collect();
    write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n{text}")?;
    if reply.end == End::Silent {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}
