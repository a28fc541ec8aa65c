import assert from "node:assert/strict";
import { test } from "node:test";

import { address, asking, assertAccessible, button, gone, open, page, see } from "./support.mjs";

const card = (hasText) => page.locator("article", { hasText });
const settled = () => gone(".settling");

test("approves and denies by keyboard alone", async (context) => {
  const { exec } = await open(context);
  const tabTo = async (target) => {
    for (let presses = 0; !(await target.evaluate((node) => node === document.activeElement)); presses++) {
      assert.ok(presses < 12, "it is out of reach");
      await page.keyboard.press("Tab");
    }
  };
  assert.equal(exec(asking("echo one")).status, "pending_approval");
  await tabTo(button("Approve"));
  assert.equal(await page.title(), "(1) Stockade");
  await page.keyboard.press("Enter");
  await see("#no-approvals", "Nothing is waiting for you");
  assert.equal(exec(asking("echo one")).stdout, "one\n");

  exec(asking("echo two"));
  await tabTo(page.getByLabel("Reason for denying"));
  await page.keyboard.type("not now\n");
  await gone("article");
  assert.match(exec(asking("echo two")).text, /denied this: not now/);
});

test("a destructive request stands out, has its time, and says how far a rule would reach", async (context) => {
  const { exec, shell, cwd } = await open(context);
  exec(asking("touch plain"));
  // This workspace has no repository, and the request is never approved.
  assert.equal(exec("rm -rf .git").status, "pending_approval");
  await card("rm -rf .git").getByText("destructive: undo cannot bring it back").waitFor();
  const border = (text) => card(text).evaluate((node) => getComputedStyle(node).borderTopColor);
  assert.notEqual(await border("rm -rf .git"), await border("touch plain"));
  assert.match(await card("rm -rf .git").textContent(), /asked at \d+:\d+.*, [\d.]+ m?s ago · lapses in 23 h/);
  const reach = await card("rm -rf .git").locator(".lasting", { hasText: "Always allow" }).textContent();
  assert.ok(reach.includes(`exactly \`rm -rf .git\` in ${cwd}, for every session of this workspace, until you remove`), reach);
  assert.match(await card("touch plain").textContent(), /Save for workspaceEvery command of every session then has write:/);
  await see("#approval-count.bad", "2 waiting");
  await assertAccessible();
  assert.match(shell("stockade rules"), /No rule/);
});

test("keeps its place when a card far down is answered, and across a reload", async (context) => {
  const ids = [];
  await open(context, ({ exec }) => ids.push(...Array.from({ length: 12 }, (_, n) => exec(asking(`echo number ${n}.`)).approval_id)));
  const approve = card("number 8.").getByRole("button", { name: "Approve" });
  await approve.scrollIntoViewIfNeeded();
  await settled();
  const before = await page.evaluate(() => scrollY);
  assert.ok(before > 1000);
  await approve.click();
  await gone("article", "number 8.");
  await see("#notice", "Approved. It runs once");
  assert.ok(Math.abs((await page.evaluate(() => scrollY)) - before) < 400);
  assert.equal(await address("approval"), ids[9]);

  await page.reload();
  await see("article:focus", "number 9.");
  const { y } = await card("number 9.").boundingBox();
  assert.ok(y > 0 && y < 900, `at ${y}`);
});

test("Enter denies as another request arrives, and not while it confirms composed text", async (context) => {
  const { exec, shell } = await open(context);
  exec(asking("echo first"));
  const reason = card("echo first").getByLabel("Reason for denying");
  await reason.fill("だめ");
  const answers = [];
  const count = (request) => request.url().includes("/approvals/") && answers.push(request);
  page.on("request", count);
  context.after(() => page.off("request", count));
  for (const how of [{ isComposing: true }, { keyCode: 229 }]) {
    await reason.evaluate((node, how) => node.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", ...how })), how);
  }
  await page.keyboard.type(" now");
  exec(asking("echo second"));
  await card("echo second").waitFor();
  await page.keyboard.press("Enter");
  await gone("article", "echo first");
  assert.match(exec(asking("echo first")).text, /denied this: だめ now/);
  assert.equal(answers.length, 1);
  assert.match(shell("stockade approvals"), /echo second/);
});

test("a click on a card that has just moved under the pointer does nothing", async (context) => {
  const { exec, shell } = await open(context);
  const { approval_id } = exec(asking("echo first"));
  exec(asking("echo second"));
  await card("echo second").waitFor();
  await settled();
  await page.evaluate(() => {
    const click = () => document.querySelector("article .primary").dispatchEvent(new MouseEvent("click", { detail: 1 }));
    new MutationObserver(click).observe(document.querySelector("#approvals"), { childList: true });
  });
  shell(`stockade deny ${approval_id}`);
  await gone("article", "echo first");
  await settled();
  assert.match(shell("stockade approvals"), /echo second/);
});
