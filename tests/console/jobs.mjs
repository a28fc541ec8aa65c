import assert from "node:assert/strict";
import { test } from "node:test";

import { address, assertAccessible, button, follow, gone, open, page, quiet, see } from "./support.mjs";

const numbers = (list) => page.locator(`#${list} .rows .number`).allTextContents();
const isInView = (selector) =>
  page.locator(selector).evaluate((line) => {
    const [own, pane] = [line, line.closest("#log")].map((node) => node.getBoundingClientRect());
    return own.top >= pane.top - 1 && own.bottom <= pane.bottom + 1;
  });

test("the seventh of sixty jobs, and of sixty changes, is found by paging, search and status", async (context) => {
  await open(context, ({ shell }) => shell(`for n in $(seq 60); do stockade run -c "echo word-$n. | tee file$n; [ $n != 9 ]" 2>&1; done`));
  for (const list of ["jobs", "changes"]) {
    await follow(list === "jobs" ? "Jobs" : "Changes");
    await follow(`More ${list}`);
    await see(`#${list} .rows a`, "word-7.");
    assert.deepEqual(await numbers(list), ["10", "9", "8", "7", "6", "5", "4", "3", "2", "1"]);
    await page.getByLabel(`Search ${list}`).fill("WORD-7.");
    await gone(`#${list} .rows a`, "word-8.");
    await page.getByLabel(`Search ${list}`).fill("7");
    await see(`#${list} .rows a`, "word-57.");
    assert.deepEqual(await numbers(list), ["7", "57", "47", "37", "27", "17"]);
  }
  await follow("Jobs");
  await page.getByLabel("Filter jobs").selectOption("Failed");
  await gone("#jobs .rows a", "word-60.");
  await page.locator("#jobs .rows a", { hasText: "exit 1" }).click();
  await page.reload();
  await see("#log", "word-9.");
  await see("#jobs .rows a[aria-current]", "word-9.");
  assert.deepEqual(await numbers("jobs"), ["9"]);
});

test("follows a job's output as it comes, stops it, and explains a pipeline", async (context) => {
  const { exec, call, shell } = await open(context);
  exec({ cmd: "echo first; printf 'name? '; read line; echo $line; printf '\\033[31mwarned\\033[m\\n' >&2; sleep 600", background: true });
  await see(".line", "name?");
  call("write_stdin", { job_id: 1, chars: "second\n", yield_time_ms: 0 });
  await see(".line.stderr .red", "warned");
  assert.deepEqual(await page.locator(".line").allTextContents(), ["first", "name? second", "warned"]);
  await button("Stop job 1").click();
  await see("#job-status", "stopped");
  assert.match(shell("stockade ps"), /canceled/);

  exec("(exit 4) | tail -1");
  await follow("Follow the newest job");
  await see("#job-notes", "An early stage of the last pipeline failed. Its stages exited with [4, 0].");
});

test("a large pane over the whole log finds the error in the middle, in colour", async (context) => {
  const { exec } = await open(context);
  const lines = (from, to) => `seq -f "compiling unit %g $(printf %0150d 0)" ${from} ${to}`;
  exec(`${lines(1, 1500)}; printf '\\033[1;31merror\\033[m: no such type\\n' >&2; sleep 0.1; ${lines(1501, 3000)}; exit 1`);
  await see(".line", "unit 3000 ");
  assert.ok((await page.locator("#log").boundingBox()).height > 500);
  assert.equal(await page.locator(".failure").count(), 0);
  await button("Next failure (1)").click();
  await see(".failure.found", "error: no such type");
  assert.ok(await isInView(".found"));
  const colour = (selector) => page.locator(selector).evaluate((node) => getComputedStyle(node).color);
  assert.notEqual(await colour(".found .red"), await colour(".found"));

  await page.getByLabel("Search the output").fill("UNIT 77");
  await page.keyboard.press("Enter");
  await see("#log-found", "Match 1 of 11");
  await see(".found", "unit 77 ");
  await page.keyboard.press("Shift+Enter");
  await see(".found", "unit 779 ");
  await page.reload();
  await see(".found", "unit 779 ");
  assert.ok(await isInView(".found"));
  assert.deepEqual(await page.evaluate(() => [...CSS.highlights.get("found")].map(String)), ["unit 77"]);

  // Scrolling alone leads from one end to the other, over every line and none twice.
  await button("Start").click();
  await see(".line", "unit 1 ");
  const seen = await page.locator("#log").evaluate(async (pane) => {
    const all = new Map();
    for (const deadline = Date.now() + 60_000; all.size < 3001 && Date.now() < deadline; ) {
      for (const line of pane.querySelectorAll(".line")) all.set(line, line.textContent.split(" ")[2]);
      pane.scrollTop = pane.scrollHeight;
      await new Promise(requestAnimationFrame);
    }
    return [...all.values()].filter(Number);
  });
  assert.deepEqual(seen, Array.from({ length: 3000 }, (_, n) => String(n + 1)));
});

test("the log stays still under a selection, and when it is scrolled", async (context) => {
  const { exec, call } = await open(context);
  exec({ cmd: "seq 100; while read count; do seq -f 'more %g' $count; done", background: true });
  const print = (count) => call("write_stdin", { job_id: 1, chars: `${count}\n`, yield_time_ms: 0 });
  const top = (text) => page.locator(".line").getByText(text, { exact: true }).last().evaluate((line) => line.getBoundingClientRect().top);
  await see(".line", "100");
  print(3);
  await see(".line", "more 3");
  assert.ok(await isInView(".line:last-child >> nth=-1"));

  await page.locator(".line").getByText("99", { exact: true }).evaluate((line) => getSelection().selectAllChildren(line));
  const selected = await top("99");
  print(20_000);
  await see(".line", "more 20");
  assert.deepEqual([await top("99"), (await page.evaluate(() => String(getSelection()))).trim()], [selected, "99"]);

  await page.evaluate(() => getSelection().removeAllRanges());
  await page.locator("#log").evaluate((pane) => (pane.scrollTop = 300));
  const scrolled = await top("30");
  print(20_001);
  await quiet();
  assert.equal(await top("30"), scrolled);
  await button("End").click();
  await see(".line", "more 20001");
  assert.equal(await address("job"), "1");
  print(50_000);
  await see(".line", "more 50000");
  await button("Stop job 1").click();
  await see("#job-status", "stopped");
});

test("keeps commands, output and file names as text", async (context) => {
  const { exec } = await open(context);
  const markup = "<img src=x onerror=alert(1)>";
  exec(`echo '${markup}' | tee '${markup}'`);
  exec({ cmd: `echo '${markup}\u202e'`, permissions: ["write:../outside"], justification: markup });
  for (const part of ["article pre", "article dl", "#sessions", "#jobs", "#job-command", "#log"]) await see(part, markup);
  await assertAccessible();
  await follow("Change 1");
  for (const part of ["#changes", "#change h4", "#change .diff"]) await see(part, markup);
  assert.match(await page.locator("article pre").textContent(), /\\u\{202e\}/);
  assert.equal(await page.locator("main img").count(), 0);
});
