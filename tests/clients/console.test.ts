// Drives the console in Chromium. With SCREENSHOTS set to a folder, it also leaves pictures there.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { binary, listen, scratch } from "./scratch.ts";

const quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: quiet });
after(() => browser.close());

async function open(context, options = {}) {
  const place = scratch(context);
  const server = await place.serve();
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, ...options });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || faults.push(request.url()));
  context.after(() => page.close());
  await page.goto(server.console);
  await page.getByText("live", { exact: true }).waitFor();
  const exec = (args, session = "default") => {
    writeFileSync(join(place.root, "call.json"), JSON.stringify(args));
    return JSON.parse(place.shell(`stockade --session ${session} call exec_command - <../call.json`));
  };
  return { ...place, server, page, faults, exec };
}

const asking = (cmd) => ({ cmd, permissions: ["write:../outside"], justification: "to leave a mark", yield_time_ms: 5000 });

// A model that runs its prompt as a command, and then says that it is done.
async function startFlow(context, { root, cwd, env }, steps) {
  const url = await listen(context, (_, body, response) => {
    const { messages } = JSON.parse(body);
    const call = { index: 0, id: "c", function: { name: "exec_command", arguments: JSON.stringify({ cmd: messages.find((message) => message.role === "user").content.split("\n")[0] }) } };
    const isDone = messages.at(-1).role === "tool";
    const choice = { delta: isDone ? { content: "Done." } : { tool_calls: [call] }, finish_reason: isDone ? "stop" : "tool_calls" };
    const events = [{ choices: [choice] }, { choices: [], usage: { prompt_tokens: 1000, completion_tokens: 100 } }];
    response.setHeader("content-type", "text/event-stream");
    setTimeout(() => response.end([...events.map((event) => JSON.stringify(event)), "[DONE]"].map((data) => `data: ${data}\n\n`).join("")), 150);
  });
  const model = `[model]\napi = "openai"\nname = "scripted"\nbase_url = "${url}"\nprice = { input = 3, output = 15 }`;
  writeFileSync(join(root, "release.toml"), `budget_usd = 2\n${model}\n${steps.map((step) => `[[steps]]\ntools = ["exec_command"]\n${step}`).join("\n")}`);
  return new Promise((resolve) => execFile(binary, ["--session", "flow", "flow", "run", "../release.toml"], { cwd, env }, resolve));
}

test("approves and denies by keyboard alone", async (context) => {
  const { page, exec, faults } = await open(context);
  const tabTo = async (name) => {
    const target = page.getByRole("button", { name, exact: true, disabled: false }).or(page.getByLabel(name));
    await page.getByRole("button", { name: "Deny", disabled: false }).waitFor();
    for (let presses = 0; !(await target.evaluate((node) => node === document.activeElement)); presses++) {
      assert.ok(presses < 10, `${name} is out of reach`);
      await page.keyboard.press("Tab");
    }
  };
  assert.equal(exec(asking("echo one")).status, "pending_approval");
  await tabTo("Approve");
  assert.equal(await page.title(), "(1) Stockade");
  await page.keyboard.press("Enter");
  await page.locator("article").waitFor({ state: "detached" });
  assert.equal(exec(asking("echo one")).stdout, "one\n");

  exec(asking("echo two"));
  await tabTo("Reason for denying");
  await page.keyboard.type("not ");
  await page.waitForResponse(/overview/);
  await page.keyboard.type("now\n");
  await page.locator("article").waitFor({ state: "detached" });
  assert.match(exec(asking("echo two")).text, /denied this: not now/);
  assert.deepEqual(faults, []);
});

test("follows a job's output, stops it, and switches session", async (context) => {
  const { page, exec, shell, faults } = await open(context);
  exec({ cmd: "echo first; read line; printf '\\033[31m%s\\033[m\\n' $line >&2; sleep 600", background: true });
  await page.locator("#stdout", { hasText: "first" }).waitFor();
  shell(`stockade call write_stdin '{"job_id": 1, "chars": "second\\n"}'`);
  await page.locator("#stderr").getByText("second", { exact: true }).waitFor();

  exec({ cmd: "echo elsewhere" }, "other");
  await page.getByRole("button", { name: "default · 1 running" }).waitFor();
  await page.getByRole("button", { name: "Stop job 1" }).click();
  await page.locator("#job-status", { hasText: "stopped" }).waitFor();
  assert.match(shell("stockade ps"), /canceled/);
  await page.getByRole("button", { name: "other" }).click();
  await page.locator("#stdout", { hasText: "elsewhere" }).waitFor();
  assert.deepEqual(faults, []);
});

test("shows a change as a diff and undoes it, or says why not", async (context) => {
  const { page, exec, cwd, faults } = await open(context);
  writeFileSync(join(cwd, "notes"), "old\n");
  const [first, second] = [exec({ cmd: "echo new >notes" }), exec({ cmd: "echo newer >notes" })];
  const undo = async ({ change_id }, cause) => {
    await page.locator("summary", { hasText: cause }).last().press("Enter");
    await page.getByRole("button", { name: `Undo change ${change_id}` }).press("Enter");
  };
  await undo(first, "echo new >");
  await page.locator("#notice", { hasText: "Nothing was undone" }).waitFor();
  assert.deepEqual(await page.locator(".diff :is(.good, .bad)").allTextContents(), ["-old", "+new"]);
  await undo(second, "echo newer >");
  await page.locator("#notice", { hasText: "Undid change" }).waitFor();
  assert.equal(readFileSync(join(cwd, "notes"), "utf8"), "new\n");
  await page.getByRole("button", { name: `Undo change ${second.change_id}` }).waitFor({ state: "hidden" });
  assert.deepEqual(faults, []);
});

test("shows a flow's steps as they go, with their cost", async (context) => {
  const place = await open(context);
  place.shell("mkfifo gate");
  const ended = startFlow(context, place, ['name = "one"\nprompt = "read <gate"\nverify = ["contains: never"]', 'name = "two"\nprompt = "true"\nneeds = ["one"]']);
  await place.page.locator(".lane", { hasText: /one.*\$0\.0045running/ }).waitFor();
  place.shell("echo >gate");
  await ended;
  await place.page.locator("#runs summary", { hasText: /release\.toml.*\$0\.0090 of \$2failed/ }).waitFor();
  await place.page.locator(".lane", { hasText: /two.*skipped/ }).waitFor();
  assert.deepEqual(place.faults, []);
});

test("keeps commands, output and file names as text", async (context) => {
  const { page, exec, faults } = await open(context);
  const markup = "<img src=x onerror=alert(1)>";
  exec({ cmd: `echo '${markup}' | tee '${markup}'` });
  exec({ ...asking(`echo '${markup}\u202e'`), justification: markup });
  await page.locator("#changes summary").click();
  for (const part of ["article pre", "article dl", "#jobs", "#job-command", "#stdout", "#changes summary", ".diff"]) {
    await page.locator(part, { hasText: markup }).waitFor();
  }
  assert.match(await page.locator("article pre").textContent(), /\\u\{202e\}/);
  assert.equal(await page.locator("main img").count(), 0);
  assert.deepEqual(faults, []);
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML/);
});

test("another site and the agent's token get nowhere", async (context) => {
  const { page, exec, server, root } = await open(context);
  const { approval_id } = exec(asking("touch ../outside/ran"));
  const [address, token] = server.console.split("#token=");
  assert.equal(page.url(), address);

  await page.goto(await listen(context, (_, __, response) => response.setHeader("content-type", "text/html").end("<p>")));
  const url = `${address}api/approvals/${approval_id}`;
  const [response] = await Promise.all([page.waitForResponse(url), page.evaluate((url) => fetch(url, { method: "POST", mode: "no-cors", body: '"approve"' }).catch(() => {}), url)]);
  assert.equal(response.status(), 403);

  await page.goto(`${address}#token=${server.token}`);
  await page.getByText("not this console's token").waitFor();
  await page.getByLabel("Console token").fill(` ${token} `);
  await page.keyboard.press("Enter");
  await page.locator("article", { hasText: approval_id }).waitFor();
  assert.ok(!existsSync(join(root, "outside/ran")));

  server.process.kill("SIGKILL");
  await page.getByText("may be out of date").waitFor();
});

test("keeps to the job that has the focus, and follows both of its streams", async (context) => {
  const { page, exec, shell } = await open(context);
  exec({ cmd: "seq 99 >&2; seq 99; cat", background: true });
  await page.locator(".job").focus();
  shell("for n in $(seq 55); do stockade run -- true; done");
  await page.getByRole("button", { name: /^56 true/ }).waitFor();
  shell(`stockade call write_stdin '{"job_id": 1, "chars": "last\\n"}'`);
  await page.locator("#stdout", { hasText: "last" }).waitFor();
  const hidden = (pane) => [pane.clientHeight < 60, pane.scrollHeight - pane.scrollTop - pane.clientHeight > 1];
  for (const pane of ["#stdout", "#stderr"]) assert.deepEqual(await page.locator(pane).evaluate(hidden), [false, false], pane);
  assert.match(await page.locator(".job").first().textContent(), /^1seq/);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.locator(".job", { hasText: /^1seq.*stopped/ }).waitFor();
});

test("notices a new policy, and a server for another workspace", async (context) => {
  const { page, exec, shell, serve, server } = await open(context);
  exec({ cmd: "touch first" });
  await page.locator("summary", { hasText: "added first" }).waitFor();
  shell(`mkdir -p ~/.config/stockade; echo 'mode = "full-access"' >~/.config/stockade/config.toml`);
  await page.getByText("full-access mode · no sandbox").waitFor();

  await Promise.all([once(server.process, "exit"), server.process.kill()]);
  shell("mkdir ../other; stockade -C ../other run -- touch second");
  await page.goto((await serve("-C", "../other", "--listen", new URL(server.mcp).port)).console);
  await page.locator("summary", { hasText: "added second" }).waitFor();
});

test("fits wide and narrow screens, in light and dark", async (context) => {
  const place = await open(context);
  const { page, exec, cwd } = place;
  // The pictures show a project's path in place of the scratch folder's.
  await page.route(/overview/, async (route) => route.fulfill({ body: (await (await route.fetch()).text()).replaceAll(cwd, "/srv/shop") }).catch(() => {}));
  await startFlow(context, place, [
    'name = "survey"\nprompt = "sleep 0.3"',
    'name = "fix"\nprompt = "sleep 0.8"\nneeds = ["survey"]',
    'name = "changelog"\nprompt = "sleep 0.2"\nneeds = ["survey"]',
  ]);
  writeFileSync(join(cwd, "prices.py"), "def total(prices, discount):\n    return sum(prices) - discount\n");
  const check = "from prices import total\nimport unittest\nclass Total(unittest.TestCase):\n  def test_discount(self): self.assertEqual(total([5], 2), 3)\n";
  writeFileSync(join(cwd, "test_prices.py"), `${check}  def test_never_negative(self): self.assertEqual(total([1], 2), 0)\n`);
  exec({ cmd: "python3 -B -m unittest -v" });
  exec({ cmd: "sed -i 's/return \\(.*\\)/return max(\\1, 0)/' prices.py" });
  exec({ cmd: "python3 -B -m unittest -v" });
  exec({ cmd: "python3 -u -m http.server 8000", background: true, wait_for_port: 8000 });
  exec({ cmd: "git push origin fix-discount", permissions: ["net:git.example.com:22"], justification: "The tests pass, so the fix is ready for review." });
  await page.getByRole("button", { name: /^default/ }).click();
  await page.getByRole("button", { name: /^3 python3/ }).click();
  await page.locator("#changes summary", { hasText: "sed" }).click();
  await Promise.all([page.locator(".diff").waitFor(), page.locator("#stderr", { hasText: "OK" }).waitFor(), page.getByText("Enforced", { exact: true }).waitFor()]);
  await page.getByRole("button", { name: "Deny", disabled: false }).waitFor();

  const backgrounds = new Set();
  for (const [colorScheme, width] of [["light", 1200], ["dark", 1200], ["light", 360], ["dark", 360]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    const clipped = await page.evaluate(() => [document.documentElement, ...document.querySelectorAll(".card")].filter((node) => node.scrollWidth > node.clientWidth).map((node) => node.className));
    assert.deepEqual(clipped, []);
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    if (process.env.SCREENSHOTS) {
      const height = await page.locator("#sandbox-title").evaluate((node) => node.offsetTop - 8);
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${colorScheme}-${width}.png`), fullPage: true, clip: { x: 0, y: 0, width, height } });
    }
  }
  await page.unrouteAll({ behavior: "ignoreErrors" });
  assert.equal(backgrounds.size, 2);
  assert.deepEqual(place.faults, []);
});
