// The TypeScript SDK, on the binary that it starts itself and on a server.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { sandboxSession } from "../../sdk/typescript/dist/ai.js";
import { Sandbox } from "../../sdk/typescript/dist/index.js";
import { binary, scratch } from "../clients/scratch.mjs";

const SDK = new URL("../../sdk/typescript/dist/index.js", import.meta.url);
const TOKENS = { STOCKADE_TOKEN: "the-token-of-the-program", STOCKADE_CONSOLE_TOKEN: "the-token-of-the-person" };

// The SDK starts its server with this process's environment.
async function world(context, where = "local") {
  const boxes = [];
  context.after(() => Promise.all(boxes.map((box) => box.close())));
  const place = scratch(context);
  process.env = Object.assign(place.env, { STOCKADE_BINARY: binary });
  let options = { workspace: place.cwd };
  if (where !== "local") {
    Object.assign(place.env, TOKENS);
    const caFile = where === "tls" ? join(place.root, "cert.pem") : undefined;
    const subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    if (caFile)
      place.shell(`openssl req -x509 -newkey ed25519 -nodes ${subject} -out ../cert.pem -keyout ../key.pem 2>&1`);
    const { url } = await place.serve(...(caFile ? ["--tls-cert", caFile, "--tls-key", "../key.pem"] : []));
    options = { url, caFile, consoleToken: TOKENS.STOCKADE_CONSOLE_TOKEN };
  }
  const open = async (more = {}) => boxes[boxes.push(await Sandbox.create({ ...options, ...more })) - 1];
  const sessions = () =>
    JSON.parse(place.shell("stockade --json sessions"))
      .sessions.map(({ name }) => name)
      .filter((name) => name !== "default");
  return { ...place, options, open, sessions };
}

// For what nothing announces.
async function eventually(look) {
  while (!(await look())) await setTimeout(20);
}

for (const where of ["local", "tls"]) {
  describe(where, { timeout: 180_000 }, () => {
    test("output is whole and raw, and the text is short", async (context) => {
      const box = await (await world(context, where)).open();
      const result = await box.exec("seq 300000; printf '\\377' >&2; exit 3");
      assert.equal(result.stdout, Array.from({ length: 300_000 }, (_, index) => `${index + 1}\n`).join(""));
      assert.deepEqual([result.status, result.exitCode, result.stderrBytes], ["failed", 3, Buffer.of(255)]);
      assert.ok(result.text.length < 10_000);
      const cut = await box.exec("echo 12345", { maxOutputBytes: 2 });
      assert.throws(() => cut.stdout, { code: "output_lost" });
      const stdin = randomBytes(5 << 20);
      assert.ok((await box.exec(["cat"], { stdin })).stdoutBytes.equals(stdin));
      assert.equal((await box.exec('echo "$a_b $PWD"', { env: { a_b: "$c" }, cwd: "/tmp" })).stdout, "$c /tmp\n");
      assert.equal((await box.exec("sleep 600", { timeout: 0.2 })).status, "timed_out");
    });

    test("files are what a command sees", async (context) => {
      const { open, root } = await world(context, where);
      const [box, data] = [await open(), randomBytes(3 << 20)];
      writeFileSync(join(root, "sent"), data);
      await box.upload(join(root, "sent"), "a b/+&%.bin");
      await box.move("a b/+&%.bin", "/tmp/moved");
      await box.download("/tmp/moved", join(root, "received"));
      assert.ok(readFileSync(join(root, "received")).equals(data));
      await box.exec("ln -s /tmp/moved link");
      assert.deepEqual(
        (await box.listDir()).map(({ name, kind, isLink }) => [name, kind, isLink]),
        [
          ["a b", "folder", false],
          ["link", "file", true],
        ],
      );
      assert.equal(await box.realPath("a b/../link"), "/tmp/moved");
      await box.remove("a b", { recursive: true });
      assert.equal(await box.exists("a b"), false);
      await assert.rejects(box.readText("missing"), { code: "not_found", errno: "ENOENT" });
      await assert.rejects(box.upload(join(root, "missing"), "never"), { code: "ENOENT" });
      mkdirSync(join(root, "outside"));
      await assert.rejects(box.writeBytes(join(root, "outside/made"), data), { code: "not_permitted" });
      assert.deepEqual([await box.exists("never"), existsSync(join(root, "outside/made"))], [false, false]);
    });

    test("a job is fed, resized, reached and stopped", async (context) => {
      const box = await (await world(context, where)).open();
      const shell = await box.spawn("read; stty size", { terminal: { rows: 10, columns: 20 } });
      await shell.resize(30, 40);
      await shell.write("\n");
      assert.match((await shell.wait()).stdout, /30 40/);
      const prompt = await box.spawn("echo ready; read; sleep 0.2; touch answered; echo ready", { terminal: true });
      await prompt.waitFor({ pattern: "ready" });
      await prompt.write("\n");
      await prompt.waitFor({ pattern: "ready" });
      assert.ok(await box.exists("answered"));
      await box.writeText("page", "served");
      const server = await box.spawn("exec busybox httpd -f -p 127.0.0.1:7000");
      await server.waitFor({ port: 7000 });
      assert.equal(await (await fetch(`${(await box.forward(7000)).url}/page`)).text(), "served");
      await assert.rejects(server.waitFor({ pattern: "never", timeout: 0.1 }), { code: "not_reached" });
      assert.equal((await server.stop()).status, "canceled");
      await assert.rejects(box.connect(7000), { errno: "ECONNREFUSED" });
    });

    test("forks, merges, changes and undo", async (context) => {
      const { open, sessions } = await world(context, where);
      const box = await open();
      const fork = await box.fork();
      await fork.writeText("made", "in the fork\n");
      assert.equal(await box.exists("made"), false);
      assert.equal((await box.merge(fork)).status, "completed");
      assert.match(`${await box.diff()}`, /\+in the fork/);
      assert.equal((await box.changes()).length, 1);
      await box.undo();
      assert.equal(await box.exists("made"), false);
      await (await open({ session: "named" })).close();
      await box.close();
      assert.deepEqual(sessions(), ["named"]);
    });

    test("aborting stops the job", async (context) => {
      const box = await (await world(context, where)).open();
      const controller = new AbortController();
      const running = box.exec("echo started; sleep 600", {
        signal: controller.signal,
        onOutput: () => controller.abort(),
      });
      await assert.rejects(running, { name: "AbortError" });
      assert.equal((await box.job(1).status({ wait: 60 })).status, "canceled");
    });

    test("approvals go to the callback", async (context) => {
      const { open, root } = await world(context, where);
      mkdirSync(join(root, "outside"));
      const answers = [false, true];
      const box = await open({ onApproval: async ({ justification }) => justification === "why" && answers.shift() });
      const ask = (command) =>
        box.exec(`${command} ../outside/made`, { permissions: [`write:${root}/outside`], justification: "why" });
      await assert.rejects(ask("mkdir"), { code: "denied" });
      assert.equal(existsSync(join(root, "outside/made")), false);
      assert.deepEqual([(await ask("touch")).status, existsSync(join(root, "outside/made"))], ["completed", true]);
    });
  });
}

test("no lost answer repeats work or loses output", { timeout: 120_000 }, async (context) => {
  const { open, options } = await world(context, "plain");
  // The next answer that holds the first of these is lost with its connection.
  const cutAt = ['"workdir"', '"started"', '"output"', '"output"', '"result"'];
  const relay = createServer((client) => {
    const server = connect(Number(new URL(options.url).port), "127.0.0.1");
    for (const [end, other] of [
      [client, server],
      [server, client],
    ])
      end.on("error", () => {}).on("close", () => other.destroy());
    client
      .pipe(server)
      .on("data", (data) =>
        cutAt.length && data.includes(cutAt[0]) ? cutAt.shift() && client.destroy() : client.write(data),
      );
  });
  await once(relay.listen(0, "127.0.0.1").unref(), "listening");
  const box = await open({ url: `http://127.0.0.1:${relay.address().port}` });
  const { stdout } = await box.exec("echo ran >>count; for n in 1 2 3; do echo $n; sleep 0.05; done");
  assert.deepEqual([stdout, await box.readText("count"), cutAt], ["1\n2\n3\n", "ran\n", []]);
});

test("nothing is left after the program's end or its death", { timeout: 120_000 }, async (context) => {
  const { cwd, env, sessions } = await world(context);
  for (const end of ["", "process.exit()", "process.kill(process.pid, 9)"]) {
    const program = `const { Sandbox } = await import("${SDK}"); const box = await Sandbox.create({ workspace: "." });
      await (await box.fork()).spawn("sleep 600"); await box.forward(80); console.log("started"); ${end}`;
    const { stdout, stderr } = spawnSync(process.execPath, ["--input-type=module", "--eval", program], {
      cwd,
      env,
      encoding: "utf8",
    });
    assert.deepEqual([stdout, stderr], ["started\n", ""]);
    await eventually(() => sessions().length === 0);
  }
});

test(
  "a program that is killed takes along the job that it was waiting for, even in a named session",
  { timeout: 120_000 },
  async (context) => {
    const { cwd, env, open } = await world(context);
    const program = `const { Sandbox } = await import("${SDK}"); const box = await Sandbox.create({ workspace: ".", session: "named" });
    await box.spawn("sleep 600"); await box.exec("echo; sleep 600", { onOutput: () => process.kill(process.pid, "SIGINT") })`;
    assert.equal(
      spawnSync(process.execPath, ["--input-type=module", "--eval", program], { cwd, env }).signal,
      "SIGINT",
    );
    const box = await open({ session: "named" });
    assert.deepEqual(
      [(await box.job(2).status({ wait: 60 })).status, (await box.job(1).status()).status],
      ["canceled", "running"],
    );
  },
);

test("an option that would be ignored is refused", { timeout: 120_000 }, async (context) => {
  const { open, cwd } = await world(context);
  const box = await open();
  const calls = [
    () => Sandbox.create(cwd),
    () => open({ workSpace: cwd }),
    () => open({ ttl: "1h" }),
    () => box.undo(1),
    () => box.exec("echo", ["hi"]),
  ];
  for (const call of calls) await assert.rejects(call, TypeError);
  await assert.rejects(box.exec("true", { timeoutMs: 1 }), /no option timeoutMs.*timeout,/);
});

test("the AI SDK's session has processes and files", { timeout: 120_000 }, async (context) => {
  const session = sandboxSession(await (await world(context)).open());
  assert.deepEqual(await session.run({ command: "echo 12345; exit 2", maxOutputLength: 3 }), {
    exitCode: 2,
    stdout: "123",
    stderr: "",
    stdoutLength: 6,
    stderrLength: 0,
  });
  const child = await session.spawn({ command: "tr a-z A-Z; echo done >&2", stdin: true });
  await new Blob(["fed"]).stream().pipeTo(child.stdin);
  assert.deepEqual(
    [await text(child.stdout), await text(child.stderr), await child.wait()],
    ["FED", "done\n", { exitCode: 0 }],
  );
  await session.writeFile({ path: "folder/lines", content: new Blob(["1\n2\n3\n"]).stream() });
  assert.equal(await session.readTextFile({ path: "folder/lines", startLine: 2, endLine: 2 }), "2");
  assert.equal((await buffer(await session.readFile({ path: "folder/lines" }))).length, 6);
  assert.deepEqual(await session.listDirectory({ path: "." }), [{ name: "folder", type: "directory" }]);
  assert.deepEqual(
    [await session.deleteFile({ path: "folder/lines" }), await session.stat({ path: "folder/lines" })],
    [true, null],
  );
});
