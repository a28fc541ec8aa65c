import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { assertAccessible, follow, gone, open, page, runFlow, see } from "./support.mjs";

const firstLane = () => page.locator(".lane").first().textContent();

test("a run's failed step comes first, with its whole reason and a link to its job", async (context) => {
  const place = await open(context);
  await follow("Runs");
  const list = (json) => `name = "list"\noutput = "json"\nrun = '''${json}'''`;
  await runFlow(context, place, [list(`echo '{"a": 1}'`), 'name = "fix"\neach = "list"\nrun = "true"']);
  await see("#run-status", "failed");
  assert.match(await firstLane(), /^fix.*failed`each` takes an array.*"list" gave \{"a":1\}/);

  const failing = `name = "fix"\neach = "list"\nrun = '''[ "$STOCKADE_ITEM" != 205 ] || { seq -f 'detail %g' 150; exit 3; }'''`;
  await runFlow(context, place, [list('echo "[$(seq -s, 210)]"'), failing]);
  await see(".lane", /^fix\[204\].*failed/);
  assert.match(await firstLane(), /^fix\[204\] 205.*exit 3.*detail 1\n.*detail 150/s);
  await page.getByLabel("Search steps").fill("[209]");
  await gone(".lane", "fix[204]");
  await see(".lane", /^fix\[209\].*completed/);
  await page.getByLabel("Search steps").fill("");
  await page.locator(".lane").first().getByRole("link", { name: /^Job/ }).click();
  await see("#job-status", "failed, exit 3");
  await see("#log", "detail 150");
});

test("a running step shows what is spent apart from what is held, and its sub-agents below it", async (context) => {
  const place = await open(context);
  await follow("Runs");
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const steps = ['name = "one"\nprompt = "true"\ntools = ["exec_command"]', `name = "lead"\nneeds = ["one"]\ntools = ["agents", "exec_command"]\nprompt = 'start_agent {"prompt": "true"}'`];
  const ended = runFlow(context, place, steps, (isDone) => isDone && released);
  await see(".lane", /^one.*\$0\.0045 spent, \$0\.[1-9]\d+ heldrunning/);
  await see("#run-facts", /\$0\.0045 spent and \$0\.[1-9]\d+ held, of \$2/);
  release();
  await ended;
  await see("#run-status", "completed");
  assert.deepEqual(await page.locator(".lane .clip").allTextContents(), ["one", "lead", "↳ agent 1"]);
  await see(".lane", /^one.*\$0\.0090 spentcompleted/);
  await assertAccessible();

  await runFlow(context, place, steps.slice(0, 1), () => "break off");
  await see(".lane", /^one.*\$0\.0000 spent, \$0\.[1-9]\d+ heldfailed/);
});

// The workers' suite follows a real one.
test("a run on Temporal says where it is, and that its progress is unknown if the store has none of it", async (context) => {
  const { shell, cwd } = await open(context);
  const sent = { engine: "temporal.example:7233", queue: "builds", workflow: "w1", store: "s3://elsewhere", generation: "g", start: ["0".repeat(64), 1], session: "default", fork: "run-1", notes: [] };
  const events = [{ event: "run_started", run: "r", flow: "far.toml", session: "default", budget_usd: 1, cost_usd: 0 }, { event: "submitted", ...sent }];
  const folder = shell("echo ../state/workspaces/*/runs").trim();
  writeFileSync(join(cwd, folder, "r.jsonl"), events.map((event) => `${JSON.stringify({ version: 1, unix_ms: Date.now(), ...event })}\n`).join(""));
  await follow("Runs");
  await see("#runs .rows a", /far\.tomlTemporal.*submitted/);
  await see("#run-facts", /The workflow w1, on the queue builds at temporal\.example:7233.*is unknown\. The run r is in the store s3:\/\/elsewhere/);
});
