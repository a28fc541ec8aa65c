// Drives Stockade with the official TypeScript client.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema, type ElicitResult } from "@modelcontextprotocol/sdk/types.js";

import { binary, scratch } from "./scratch.mjs";

async function connect(context: TestContext, door = "stdio") {
  const client = new Client({ name: "test", version: "0" }, { capabilities: { elicitation: {} } });
  context.after(() => client.close());
  const { cwd, env, serve } = scratch(context);
  if (door === "stdio") {
    await client.connect(new StdioClientTransport({ command: binary, args: ["mcp"], cwd, env }));
  } else {
    const { mcp, token } = await serve();
    const requestInit = { headers: { Authorization: `Bearer ${token}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(mcp), { requestInit }));
  }
  const call = async (name: string, args: Record<string, unknown>) => {
    const result = await client.callTool({ name, arguments: args });
    return (result.content as { text: string }[])[0].text;
  };
  return { client, call };
}

for (const door of ["stdio", "HTTP"]) {
  test(`lists the tools and talks to a background job, over ${door}`, async (context) => {
    const { client, call } = await connect(context, door);
    const { tools } = await client.listTools();
    assert.equal(tools.find((tool) => tool.name === "read_output")?.annotations?.readOnlyHint, true);

    assert.match(await call("exec_command", { argv: ["sort"], background: true }), /^running \(job 1/);
    assert.match(await call("write_stdin", { job_id: 1, chars: "b\na\n", eof: true }), /^completed.*\n\[stdout\]\na\nb\n$/);
    assert.match(await call("read_output", { job_id: 2 }), /^refused: Job 2 was not found/);
  });

  test(`shows live output, and an abort stops the job, over ${door}`, async (context) => {
    const { client, call } = await connect(context, door);
    const abort = new AbortController();
    const onprogress = ({ message }: { message?: string }) => message === "begun\n" && abort.abort();
    const request = { name: "exec_command", arguments: { cmd: "echo begun; sleep 600" } };

    await assert.rejects(client.callTool(request, undefined, { signal: abort.signal, onprogress }));
    assert.match(await call("write_stdin", { job_id: 1 }), /^canceled/);
  });

  test(`leaves a job running when the client times out, over ${door}`, async (context) => {
    const { client, call } = await connect(context, door);
    const cmd = "until [ -e go ]; do sleep 0.05; done";
    const request = { name: "exec_command", arguments: { cmd, key: "k", yield_time_ms: 600_000 } };

    await assert.rejects(client.callTool(request, undefined, { timeout: 1000 }), /timed out/);
    await call("write_file", { path: "go", content: "" });
    assert.match(await call("exec_command", request.arguments), /^completed/);
  });
}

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

test("the example runs through both doors", async (context) => {
  const { shell, serve } = scratch(context);
  const { mcp, token } = await serve();
  const example = `'${process.cwd()}/node_modules/.bin/tsx' '${process.cwd()}/examples/client.ts'`;
  for (const command of [example, `STOCKADE_TOKEN=${token} ${example} ${mcp}`]) {
    assert.match(shell(command), /added greeting.txt\n\[stdout\]\nhello\n\nUndid change/);
  }
});
