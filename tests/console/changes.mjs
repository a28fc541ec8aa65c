import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { assertAccessible, button, follow, gone, open, page, see } from "./support.mjs";

const pick = (id) => page.locator("#changes .rows a", { has: page.getByText(String(id), { exact: true }) }).click();
const changed = () => page.locator("#change .diff :is(.good, .bad)").allTextContents();

test("a refused undo says why beside its change, also after a reload", async (context) => {
  const { exec, shell, read } = await open(context);
  shell("echo old >notes");
  exec("echo new >notes");
  exec("echo newer >notes");
  await follow("Changes");
  await pick(1);
  await button("Undo change 1").click();
  await see("#change-outcome", /Nothing was undone.*notes has been changed.*In the way: change 2/);
  await page.reload();
  await see("#change-outcome", "Nothing was undone");
  await button("Undo change 1").waitFor();
  assert.deepEqual(await changed(), ["-old", "+new"]);

  await pick(2);
  await gone("#change-outcome");
  await button("Undo change 2").click();
  await see("#change-outcome", "Undid change 2");
  await gone("#undo");
  assert.equal(read("notes"), "new\n");
  await page.getByLabel("Filter changes").selectOption("Undone");
  await gone("#changes .rows a", "echo new >");
  await see("#changes .rows a", /echo newer.*undone/);
});

test("shows a session's net diff, and rewinds it", async (context) => {
  const { exec, shell, read, cwd } = await open(context);
  shell("echo 0 >count");
  for (const script of ["echo 1 >count", "echo 2 >count; echo a >extra", "echo 3 >count"]) exec(script);
  await follow("Changes");
  await button("Rewind: undo changes 1 to 3").waitFor();
  assert.deepEqual(await changed(), ["-0", "+3", "+a"]);
  await assertAccessible();

  await pick(2);
  await follow("Rewind to before it…");
  await button("Rewind: undo changes 2 to 3").click();
  await see("#change-outcome", "Undid changes 2..3");
  assert.deepEqual([read("count"), existsSync(join(cwd, "extra"))], ["1\n", false]);
  await follow("All changes as one diff");
  await button("Rewind: undo changes 1 to 4").click();
  await see("#no-difference");
  assert.equal(read("count"), "0\n");
});

test("an undo that restores only some files says what is left, and can be repeated", async (context) => {
  const { exec, shell, read } = await open(context);
  shell("echo small >grown; echo old >notes");
  exec("truncate -s 40M grown; echo new >notes");
  await follow("Changes");
  await pick(1);
  await button("Undo change 1").click();
  await see("#changes .rows a", "partly undone");
  await see("#change-notes", "Still as the change left it: grown (over 32 MiB)");
  await see("#change-outcome", "move the present one away");
  assert.equal(read("notes"), "old\n");
  assert.match(shell("stockade changes"), /\(partly undone\)/);

  shell("rm grown");
  await button("Undo change 1 again").click();
  await gone("#changes .rows a", "partly undone");
  await gone("#undo");
  assert.equal(read("grown"), "small\n");
});

test("a rewind that leaves a file marks each change to that file, and no other", async (context) => {
  const { exec } = await open(context);
  for (const script of ["echo small >grown", "echo a >other", "truncate -s 40M grown"]) exec(script);
  await follow("Changes");
  await button("Rewind: undo changes 1 to 3").click();
  await see("#change-outcome.warn", "as far as it is covered");
  await see("#changes .rows a", /^2.*otherundone/);
  assert.deepEqual(await page.locator("#changes .rows a:nth-child(n+2) .badge").allTextContents(), ["partly undone", "undone", "partly undone"]);
});

test("an undo is refused if its change has grown since it was shown", async (context) => {
  const { exec, shell, read, server } = await open(context);
  shell("mkfifo gate");
  exec({ cmd: "read <gate; echo a >shown; sleep 600", background: true });
  shell("echo >gate");
  await follow("Changes");
  await see("#change h4", "shown");
  // The page cannot hear of this file before its button is pressed.
  server.process.kill("SIGSTOP");
  shell("echo mine >mine");
  await page.locator("#undo").click();
  server.process.kill("SIGCONT");
  await see("#change-outcome", "Nothing was undone: more has happened in change 1");
  await see("#change h4", "mine");
  await see("#change-notes", "change 1 may hold your own edits");
  assert.equal(read("mine"), "mine\n");
});

test("a job that removes what undo does not cover says so, as do the changes", async (context) => {
  const { exec, shell } = await open(context);
  shell("mkdir node_modules; touch node_modules/a; echo node_modules >.gitignore");
  exec("rm -rf node_modules");
  await see("#job-uncovered", "Undo cannot restore what it did to node_modules (an ignored folder)");
  await follow("Changes");
  await see("#uncovered", "rm -rf node_modules changed node_modules (an ignored folder)");
});

test("every file of a large diff can be reached", async (context) => {
  const { exec } = await open(context);
  exec("for n in $(seq 100 309); do echo $n >file$n; done");
  await follow("Changes");
  await follow("More files");
  await see("#change h4", "file309");
  assert.equal(await page.locator("#change h4").count(), 10);
  await page.getByLabel("Search changes").fill("no such file");
  await see("#changes .none", "No changes match");
  await page.getByLabel("Search changes").fill("file309");
  await see("#changes .rows a", "added file100");
});
