import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { listen } from "../clients/scratch.mjs";
import { TOKEN, asking, assertAccessible, button, gone, open, page, quiet, see } from "./support.mjs";

async function seeOutage() {
  await see("#connection", "not live");
  await see("#problems", /does not answer.*may be out of date/);
  await see("#no-approvals", "Whether anything is waiting for you is unknown");
}

test("says that the server is frozen or down, and recovers", async (context) => {
  const { server, serve, exec } = await open(context);
  exec("echo before");
  await see("#log", "before");
  server.process.kill("SIGSTOP");
  await seeOutage();
  exec("echo meanwhile");
  server.process.kill("SIGCONT");
  await see("#connection", /^live$/);
  await see("#log", "meanwhile");

  await Promise.all([once(server.process, "exit"), server.process.kill("SIGKILL")]);
  await seeOutage();
  exec(asking("echo later"));
  await serve("--listen", new URL(server.mcp).port);
  await see("article", "echo later");
  await gone("#problems");
});

test("says that the configuration is broken, and still denies", async (context) => {
  const { exec, configure } = await open(context);
  exec(asking("echo one"));
  configure("mode = ");
  await see("#problems", /The configuration is broken.*config\.toml/);
  await see("#confinement", "sandbox unknown");
  await gone(".settling");
  await button("Approve").click();
  await see("#notice", "config.toml");
  await page.getByLabel("Reason for denying").fill("no");
  await button("Deny").click();
  await gone("article");
  configure("");
  await gone("#problems");
  await see("#confinement", "workspace mode");
  assert.match(exec(asking("echo one")).text, /denied this: no/);
});

test("asks for nothing but news while nothing changes", async (context) => {
  await open(context, ({ exec, shell }) => shell("stockade fork one") + exec("echo a >a"));
  await page.getByRole("link", { name: "Changes", exact: true }).click();
  await see("#change .diff");
  await quiet();
  const asked = [];
  const note = (request) => asked.push(new URL(request.url()).pathname);
  page.on("request", note);
  await quiet();
  page.off("request", note);
  assert.deepEqual(new Set(asked), new Set(["/api/overview"]));
  assert.ok(asked.length <= 3, `${asked.length} requests`);
});

test("another site and the agent's token get nowhere, and another tab is signed in", async (context) => {
  const { exec, server, shell } = await open(context);
  const { approval_id } = exec(asking("true"));
  assert.ok(!page.url().includes("token"));

  await page.goto(await listen(context, (_, __, response) => response.setHeader("content-type", "text/html").end("<p>")));
  await page.evaluate((url) => fetch(url, { method: "POST", mode: "no-cors", body: '"approve"' }).catch(() => {}), `${server.console}api/approvals/${approval_id}`);
  assert.ok(shell("stockade approvals").includes(approval_id));

  await page.goto(`${server.console}#token=${server.token}`);
  await page.getByText("not this console's token").waitFor();
  await assertAccessible();
  await page.getByLabel("Console token").fill(` ${TOKEN} `);
  await page.keyboard.press("Enter");
  await see("article", approval_id);

  const another = await page.context().newPage();
  await another.goto(server.console);
  await another.getByText(approval_id).waitFor();
  await another.close();
});
