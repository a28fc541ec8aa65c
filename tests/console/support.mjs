// A browser with the console of a scratch workspace in it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, afterEach } from "node:test";

import { chromium, firefox } from "playwright-core";

import { binary, listen, scratch } from "../clients/scratch.mjs";

export const TOKEN = "the-token-of-the-person";
export const isFirefox = process.env.BROWSER_NAME === "firefox";
const executablePath = process.env.BROWSER_PROGRAM;
const browser = await (isFirefox ? firefox.launch({ channel: "moz-firefox", executablePath }) : chromium.launch({ executablePath }));
after(() => browser.close());

// A new one takes seconds. Each server has a port of its own, and so shares nothing with the last.
export const page = await (await browser.newContext({ viewport: { width: 1280, height: 900 }, ignoreHTTPSErrors: true })).newPage();
page.setDefaultTimeout(20_000);
export const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => /Content.Security|Trusted/.test(message.text()) && faults.push(message.text()));
page.on("request", (request) => /^https?:\/\/127\.0\.0\.1:/.test(request.url()) || faults.push(request.url()));
afterEach(() => assert.deepEqual(faults.splice(0), []));

export async function open(context, prepare = () => {}) {
  context.after(() => page.goto("about:blank"));
  const place = scratch(context);
  const tls = isFirefox ? ["--tls-cert", "../own.pem", "--tls-key", "../own.key"] : [];
  if (isFirefox) place.shell("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=Own -keyout ../own.key -out ../own.pem 2>/dev/null");
  const call = (tool, args, session = "default") => {
    writeFileSync(join(place.root, "call.json"), JSON.stringify(args));
    return JSON.parse(place.shell(`stockade --session ${session} call ${tool} - <../call.json || true`));
  };
  const all = {
    ...place,
    call,
    exec: (args, session) => call("exec_command", typeof args === "string" ? { cmd: args } : args, session),
    serve: (...flags) => place.serveWith({ STOCKADE_CONSOLE_TOKEN: TOKEN }, ...tls, ...flags),
    configure: (text) => place.shell("mkdir -p ~/.config/stockade") + writeFileSync(join(place.root, ".config/stockade/config.toml"), text),
    read: (name) => readFileSync(join(place.cwd, name), "utf8"),
  };
  await prepare(all);
  const server = await all.serve();
  await page.goto(`${server.console}#token=${TOKEN}`);
  await see("#connection", /^live$/);
  return { ...all, server };
}

export const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
export const gone = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor({ state: "hidden" });
export const button = (name) => page.getByRole("button", { name, exact: true });
export const follow = (name) => page.getByRole("link", { name, exact: true }).click();
export const address = (name) => page.evaluate((name) => new URLSearchParams(location.hash.slice(1)).get(name), name);
export const asking = (cmd) => ({ cmd, permissions: ["write:../outside"], justification: "to leave a mark" });

// Waits for the server to be heard from twice, so that the page has had whatever was to come.
export async function quiet() {
  for (const _ of [1, 2]) await page.waitForResponse(/overview/);
}

const axe = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

export async function violations() {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(`${axe};0`);
  const { violations } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ["violations"] }));
  return violations.map(({ id, nodes }) => `${id}: ${nodes.map(({ target, failureSummary }) => `${target} ${failureSummary}`).join("; ")}`);
}

export async function assertAccessible() {
  assert.deepEqual(await violations(), []);
}

// Its model makes the call that the prompt's first line spells, as `TOOL {JSON}` or as a command, and then says that it is done.
// `beforeReply` can hold a reply back, or have it break off.
export async function runFlow(context, { root, cwd, env }, steps, beforeReply = () => {}) {
  const url = await listen(context, async (_, body, response) => {
    const { messages } = JSON.parse(body);
    const line = messages.find((message) => message.role === "user").content.split("\n")[0];
    const [, name = "exec_command", input = JSON.stringify({ cmd: line })] = /^(\w+) (\{.*)/.exec(line) ?? [];
    const isDone = messages.some((message) => message.role === "tool");
    const delta = isDone ? { content: "Done." } : { tool_calls: [{ index: 0, id: "c", function: { name, arguments: input } }] };
    const events = [{ choices: [{ delta, finish_reason: isDone ? "stop" : "tool_calls" }] }, { choices: [], usage: { prompt_tokens: 1000, completion_tokens: 100 } }];
    if ((await beforeReply(isDone)) === "break off") events.splice(0, 2, { choices: [{ delta: { content: "Do" } }] });
    response.setHeader("content-type", "text/event-stream");
    response.end([...events.map((event) => JSON.stringify(event)), "[DONE]"].map((data) => `data: ${data}\n\n`).join(""));
  });
  const model = `[model]\napi = "openai"\nname = "scripted"\nbase_url = "${url}"\nprice = { input = 3, output = 15 }`;
  writeFileSync(join(root, "release.toml"), `budget_usd = 2\n${model}\n${steps.map((step) => `[[steps]]\n${step}`).join("\n")}`);
  return new Promise((resolve) => execFile(binary, ["--session", "flow", "flow", "run", "../release.toml"], { cwd, env }, (_, stdout, stderr) => resolve(stdout + stderr)));
}
