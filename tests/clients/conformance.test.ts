// Runs the MCP conformance scenarios that apply. docs/server.md says why the others do not.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { request as forward } from "node:http";
import { test } from "node:test";
import { stripVTControlCharacters } from "node:util";

import { listen, scratch } from "./scratch.mjs";

// Each with the checks that cannot pass, because they need a fixture that no call of Stockade's is like.
const SCENARIOS = {
  "server-initialize": [],
  "server-session-lifecycle": [],
  "server-stateless": ["sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"],
  "server-sse-multiple-streams": [],
  ping: [],
  "tools-list@2025-11-25": [],
  "tools-list@2026-07-28": [],
  "tools-call-simple-text@2025-11-25": [],
  "tools-call-simple-text@2026-07-28": [],
  "tools-call-image": [],
  "tools-call-error": [],
  "tools-call-with-progress@2025-11-25": [],
  "tools-call-with-progress@2026-07-28": [],
  "dns-rebinding-protection": [],
  "http-header-validation": [],
  caching: ["prompts", "resources", "resources-templates"].map((list) => `sep-2549-${list}-list-caching-hints`),
  "tasks-lifecycle": ["sep-2663-tool-error-uses-completed-status", "sep-2663-tasks-get-status-failed"],
  "tasks-capability-negotiation": [],
  "tasks-wire-fields": [],
  "tasks-request-state-removal": [],
  "tasks-request-headers": ["tasks-headers-tolerate-mcp-method-on-tools-call"],
  "tasks-dispatch-and-envelope": ["tasks-result-type-complete-on-non-task-responses"],
};

// The scenarios call tools by fixed names. These are the calls of Stockade's that do the same.
const STAND_INS = {
  test_simple_text: () => ["exec_command", { cmd: "echo text" }],
  test_image_content: () => ["read_file", { path: "picture.png" }],
  test_error_handling: () => ["read_file", { path: "missing" }],
  test_tool_with_progress: () => ["exec_command", { cmd: "for n in 1 2 3 4; do echo $n; sleep 0.5; done" }],
  test_logging_tool: () => ["exec_command", { cmd: "echo text" }],
  test_streaming_elicitation: () => ["exec_command", { cmd: "true", permissions: ["write:../outside"], justification: "to ask" }],
  failing_job: () => ["exec_command", { cmd: "sleep 1; false", yield_time_ms: 200 }],
  greet: () => ["exec_command", { cmd: "echo Hello, World!" }],
  slow_compute: ({ seconds }) => ["exec_command", { cmd: `sleep ${Number(seconds)}`, yield_time_ms: 200 }],
};

test("conformance", { concurrency: 2 }, async (context) => {
  const { cwd, serve, shell } = scratch(context);
  shell(`cp '${process.cwd()}/docs/console.png' picture.png`);
  const { mcp, token } = await serve();
  const { host } = new URL(mcp);

  // The suite cannot send a token either, so this relay adds it. Responses pass unchanged.
  const relay = await listen(context, ({ method, headers }, body, response) => {
    const own = (value) => value?.replace(new URL(relay).port, new URL(mcp).port);
    Object.assign(headers, { authorization: `Bearer ${token}`, host: own(headers.host) ?? host }, headers.origin && { origin: own(headers.origin) });
    const message = body.includes('"tools/call"') && JSON.parse(body);
    const standIn = STAND_INS[message.params?.name];
    if (standIn) {
      const [name, args] = standIn(message.params.arguments);
      if (headers["mcp-name"] === message.params.name) headers["mcp-name"] = name;
      body = JSON.stringify({ ...message, params: { ...message.params, name, arguments: args } });
    }
    delete headers["content-length"];
    const sent = forward(mcp, { method, headers }, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)));
    sent.on("error", () => response.destroy()).end(body);
  });

  await Promise.all(Object.entries(SCENARIOS).map(([entry, inapplicable]) => context.test(entry, async () => {
    const [scenario, version] = entry.split("@");
    const suite = `${process.cwd()}/node_modules/.bin/conformance`;
    const flags = ["server", "--url", `${relay}/mcp`, "--scenario", scenario, ...(version ? ["--spec-version", version] : [])];
    const output = await new Promise((resolve) => execFile(process.env.NODE_24, [suite, ...flags], { cwd }, (_, stdout, stderr) => resolve(stdout + stderr)));
    const checks = [...stripVTControlCharacters(output).matchAll(/\[([\w-]+) *\] (SUCCESS|FAILURE|WARNING)/g)];
    assert.ok(checks.some(([, , verdict]) => verdict === "SUCCESS"), output);
    assert.deepEqual(checks.filter(([, , verdict]) => verdict !== "SUCCESS").map(([, name]) => name), inapplicable, output);
  })));
});
