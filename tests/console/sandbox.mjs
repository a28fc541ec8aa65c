import assert from "node:assert/strict";
import { test } from "node:test";

import { asking, assertAccessible, button, follow, gone, open, page, see } from "./support.mjs";

test("the sandbox's view has every line of `status`, and follows the configuration", async (context) => {
  const { configure, shell } = await open(context);
  await follow("Sandbox");
  await see("#status", "approvals");
  configure('allow = ["net:example.com"]\ndeny = ["read:.env"]\napprovals = "always"');
  shell(`echo 'allow = ["net:other.example"]' >stockade.toml`);
  await see("#status", /stockade trust.*approvalsalways/s);
  const plain = (text) => text.replace(/[\s:-]/g, "");
  const [status, shown] = [shell("stockade status"), plain(await page.locator("#status").textContent())];
  for (const wanted of [/^allow: net:example\.com/m, /^deny: read:/m, /^clients/m]) assert.match(status, wanted);
  for (const line of status.split("\n")) assert.ok(shown.includes(plain(line)), line);
  await assertAccessible();

  configure('mode = "full-access"');
  await see("#confinement", "full-access mode · no sandbox");
});

test("lists saved rules and grants as they come, and removes them", async (context) => {
  const { exec, shell } = await open(context);
  shell("mkdir ../outside");
  for (const name of ["one", "two"]) {
    exec(asking(`touch ${name}`));
    await see("article:not(.settling)", `touch ${name}`);
    await button("Always allow").click();
    await gone("article");
  }
  await follow("Sandbox");
  await see("#rules", /touch one.*touch two/);
  shell("stockade allow net:example.com; stockade --session other allow --for session net:other.example");
  await see("#grants", "net:example.com, for the workspace");
  for (const text of [/touch two/, /other: net:other\.example, for the session/]) {
    await page.getByRole("button", { name: text }).click();
    await gone(".removable li", text);
  }
  assert.match(shell("stockade rules"), /^1 +\["touch", "one"\][^\n]*\n$/);
  assert.doesNotMatch(shell("stockade --session other allow"), /other\.example/);
  assert.match(shell("stockade allow"), /net:example\.com/);
});
