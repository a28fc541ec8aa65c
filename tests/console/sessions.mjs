import assert from "node:assert/strict";
import { test } from "node:test";

import { TOKEN, address, assertAccessible, button, follow, gone, open, page, see } from "./support.mjs";

const names = (shell) => JSON.parse(shell("stockade sessions --json")).sessions.map(({ name }) => name);

test("compares forks side by side, merges one, and drops the other", async (context) => {
  const { exec, shell, read } = await open(context, ({ shell }) => shell("echo 0 >price; stockade run -- true"));
  shell("stockade fork one two");
  exec("echo 1 >price; echo same >both; echo own >mine", "one");
  exec("echo 2 >price; echo same >both; false", "two");
  await follow("Forks (2)");
  await see("#fork-columns", /one can be merged into default.*failed.*two can be merged/s);
  await see("#fork-files .file", /^boththe same in each/);
  await see("#fork-files .file", /^mine.*No change is recorded in two/);
  const row = page.locator("#fork-files .file", { has: page.getByText("price", { exact: true }) });
  const [left, right] = await Promise.all(["+1", "+2"].map((text) => row.getByText(text, { exact: true }).boundingBox()));
  assert.ok(left.y === right.y && left.x + left.width < right.x);
  await assertAccessible();

  await button("Merge one into default").click();
  await see("#fork-columns", /Merged one into default.*two conflicts with default/s);
  assert.equal(read("price"), "1\n");
  await button("Merge, taking two's whole file at each conflict").waitFor();
  await page.getByRole("link", { name: "Review or undo the merge" }).waitFor();

  await button("Drop two").click();
  await button("Drop it").click();
  await see("#confirm", "two has work that is not merged");
  await button("Cancel").click();
  assert.deepEqual(names(shell), ["default", "one", "two"]);
  await button("Drop two").click();
  await button("Drop it").click();
  await button("Give that work up").click();
  await follow("Forks (1)");
  assert.deepEqual(names(shell), ["default", "one"]);
});

test("comparing adds nothing to the history, and a new fork inherits nothing from one of its name", async (context) => {
  const { exec, shell, server } = await open(context, ({ shell }) => shell("stockade run -- true; stockade fork one"));
  exec("echo a >a", "one");
  exec({ cmd: "for n in $(seq 3000); do echo $n >count; sleep 0.02; done", background: true });
  await follow("Forks (1)");
  for (const _ of [1, 2, 3]) await page.waitForResponse(/merge/).then(() => shell(`stockade --session one run -- touch file${_}`));
  shell("stockade stop --all");
  assert.ok(JSON.parse(shell("stockade changes --json")).changes.length <= 3);

  const [request] = await Promise.all([page.waitForRequest((request) => request.method() === "POST"), button("Merge one into default").click()]);
  await see(".outcome", "Merged one into default");
  shell("stockade drop one; stockade fork one");
  await gone(".outcome", "Merged one into default");
  const drop = `curl -sk -H 'Authorization: Bearer ${TOKEN}' --json '{"force": true}' ${request.url().replace(/merge$/, "drop")}`;
  assert.ok(drop.includes(server.console));
  assert.match(shell(drop), /has been dropped, and one is another one now/);
});

test("lists forks under their parents, and does not bring back a session that has been dropped", async (context) => {
  const { shell, exec } = await open(context, ({ shell }) => shell("stockade fork b z; stockade --session z fork a"));
  exec({ cmd: "echo busy; sleep 600", background: true }, "a");
  await see("#sessions .rows a", /^a1 runningfork/);
  assert.deepEqual(await page.locator("#sessions b").allTextContents(), ["default", "b", "z", "a"]);
  await see("#session-facts", "A fork of z");
  await page.getByLabel("Filter sessions").selectOption("With live jobs");
  await gone("#sessions b", "default");

  await follow("Changes");
  shell("stockade drop a");
  await see("#session-problem", "There is no such session");
  await page.reload();
  await see("#session-problem", "There is no such session");
  assert.equal(await address("session"), "a");
  await page.evaluate(() => (location.hash = "view=sandbox&session=a"));
  await see("#status-problem", "There is no session a");
  assert.deepEqual(names(shell), ["b", "default", "z"]);
});

test("shows images, and the sessions that stand on them", async (context) => {
  const { shell } = await open(context);
  await follow("Images");
  await see("#images", "No image is stored");
  shell(`mkdir -p ../image/root/bin; cd ../image; cp /bin/busybox root/bin/echo; tar -C root -cf layer.tar bin
    echo '{"architecture": "${process.arch.replace("x64", "amd64")}", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:'$(sha256sum <layer.tar | cut -c-64)'"]}}' >config.json
    echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' >manifest.json; tar -cf ../tiny.tar *.json layer.tar`);
  shell("stockade --session boxed --image docker-archive:../tiny.tar run -- /bin/echo inside 2>&1");
  await see("#images .image", /tiny\.tar.*1 layer.*pulled.*Used byboxed/);
  await assertAccessible();
  await follow("boxed");
  await see("#session-facts", /in the image .*tiny\.tar/);
  await see("#log", "inside");
});
