// Drives `stockade mcp` with the official TypeScript client.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema, type ElicitResult } from "@modelcontextprotocol/sdk/types.js";

async function connect(context: TestContext) {
  const root = mkdtempSync("/var/tmp/stockade-");
  const [cwd, state] = [join(root, "workspace"), join(root, "state")];
  mkdirSync(cwd);
  const client = new Client({ name: "test", version: "0" }, { capabilities: { elicitation: {} } });
  const env = { HOME: root, STOCKADE_STATE_DIR: state };
  await client.connect(new StdioClientTransport({ command: process.env.STOCKADE_TEST_BINARY!, args: ["mcp"], cwd, env }));
  context.after(async () => {
    await client.close();
    for (const workspace of readdirSync(join(state, "workspaces"))) {
      for (const file of ["sessions/default/keeper.pid", "history/tracker.pid"]) {
        process.kill(Number(readFileSync(join(state, "workspaces", workspace, file), "utf8")));
      }
    }
    rmSync(root, { recursive: true, maxRetries: 5 });
  });
  const call = async (name: string, args: Record<string, unknown>) => {
    const result = await client.callTool({ name, arguments: args });
    return (result.content as { text: string }[])[0].text;
  };
  return { client, call };
}

test("lists the tools and talks to a background job", async (context) => {
  const { client, call } = await connect(context);
  const { tools } = await client.listTools();
  assert.equal(tools.find((tool) => tool.name === "read_output")?.annotations?.readOnlyHint, true);

  assert.match(await call("exec_command", { argv: ["sort"], background: true }), /^running \(job 1/);
  assert.match(await call("write_stdin", { job_id: 1, chars: "b\na\n", eof: true }), /^completed.*\n\[stdout\]\na\nb\n$/);
  assert.match(await call("read_output", { job_id: 2 }), /^refused: Job 2 was not found/);
});

test("shows live output, and an abort stops the job", async (context) => {
  const { client, call } = await connect(context);
  const abort = new AbortController();
  const onprogress = ({ message }: { message?: string }) => message === "begun\n" && abort.abort();
  const request = { name: "exec_command", arguments: { cmd: "echo begun; sleep 600" } };

  await assert.rejects(client.callTool(request, undefined, { signal: abort.signal, onprogress }));
  assert.match(await call("write_stdin", { job_id: 1 }), /^canceled/);
});

test("puts approvals to the user, and takes only an explicit answer", async (context) => {
  const { client, call } = await connect(context);
  const ask = (cmd: string, reply: ElicitResult) => {
    client.setRequestHandler(ElicitRequestSchema, () => reply);
    return call("exec_command", { cmd, permissions: ["write:../outside"], justification: "to leave a mark" });
  };
  assert.match(await ask("touch ../outside/a", { action: "accept", content: { approve: true } }), /^completed/);
  assert.match(await ask("echo b", { action: "accept", content: { approve: false, reason: "not now" } }), /^refused.*not now/);
  assert.match(await ask("echo c", { action: "decline" }), /^pending_approval/);
  assert.match(await ask("echo d", { action: "accept", content: {} }), /^pending_approval/);
});
