//! The least MCP client that can call a tool, so that the client's own cost stays out of the figures.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::scratch::Scratch;

pub struct Client {
    server: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    next_id: u64,
}

impl Client {
    pub fn start(scratch: &Scratch) -> Result<Self> {
        Self::start_with(scratch, &[])
    }

    pub fn start_with(scratch: &Scratch, flags: &[&str]) -> Result<Self> {
        let mut server = scratch
            .stockade()
            .args(flags)
            .args(["mcp", "--structured"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (input, output) =
            server.stdin.take().zip(server.stdout.take()).context("the server has no pipes")?;
        let mut client = Self { server, input, output: BufReader::new(output), next_id: 0 };
        let info = json!({"name": "bench", "version": "0"});
        client.request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}),
        )?;
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(client)
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    /// Calls a tool, and fails unless the result's text holds `expected`.
    pub fn expect(&mut self, tool: &str, arguments: Value, expected: &str) -> Result<Value> {
        let mut reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}))?;
        let result = reply["result"]["structuredContent"].take();
        ensure!(
            result["text"].as_str().is_some_and(|text| text.contains(expected)),
            "{tool} gave {reply}: {result}"
        );
        Ok(result)
    }

    pub fn echo(&mut self) -> Result<()> {
        self.expect("exec_command", json!({"cmd": "echo hello"}), "hello").map(drop)
    }

    pub fn list_tools(&mut self) -> Result<()> {
        let reply = self.request("tools/list", json!({}))?;
        ensure!(reply["result"]["tools"][0]["name"] == "exec_command", "tools/list gave {reply}");
        Ok(())
    }

    fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.next_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}))?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self.input.write_all(format!("{message}\n").as_bytes())?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
