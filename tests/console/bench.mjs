// Times the console's views in Chromium, for a crowded workspace against a quiet one.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

import { binary, scratch } from "../clients/scratch.mjs";

const SAMPLES = 21;
const endings = [];

// The session `default` has all but one job for each of the others. Every tenth job changes a file, the last included.
async function workspace(sessions, jobs) {
  const place = scratch({ after: (end) => endings.push(end) });
  place.shell(`for n in $(seq 2 ${sessions}); do stockade --session agent-$n run -- true; done`);
  const agent = spawn(binary, ["mcp"], { cwd: place.cwd, env: place.env, stdio: ["pipe", "pipe", "inherit"] });
  const replies = createInterface(agent.stdout)[Symbol.asyncIterator]();
  const ask = async (method, params) => {
    agent.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}\n`);
    return (await replies.next()).value;
  };
  await ask("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "bench", version: "0" } });
  for (let left = jobs - sessions; left >= 0; left--) {
    const cmd = left % 10 ? "echo hello" : `echo hello; echo ${left} >count`;
    assert.match(await ask("tools/call", { name: "exec_command", arguments: { cmd } }), /completed/);
  }
  agent.stdin.end();
  return { ...place, server: await place.serve(), page: await browser.newPage() };
}

// The page's own clock stops at the first frame that has all of these.
const untilShown = (selectors) =>
  new Promise((resolve) => {
    const look = () => (selectors.every((selector) => document.querySelector(selector)?.checkVisibility()) ? requestAnimationFrame(() => resolve(performance.now())) : setTimeout(look));
    look();
  });

async function load({ page, server }, hash, selectors) {
  await page.goto("about:blank");
  await page.addInitScript(`sessionStorage.setItem("stockade-token", ${JSON.stringify(server.console.split("#token=")[1])})`);
  await page.goto(`${server.console.split("#")[0]}#${hash}`, { waitUntil: "commit" });
  return page.evaluate(untilShown, selectors);
}

async function compare(name, samples, sample) {
  const times = [[], []];
  for (let count = 0; count < samples; count++) for (const side of [0, 1]) times[side].push(await sample(sides[side]));
  const [crowded, quiet] = times.map((all) => all.toSorted((one, other) => one - other)[samples >> 1]);
  console.log(`| ${name} | ${crowded.toFixed(0)} ms | ${quiet.toFixed(0)} ms, with 10 sessions and 10 jobs | ${(crowded / quiet).toFixed(2)}× |`);
}

const browser = await chromium.launch({ executablePath: process.env.BROWSER_PROGRAM });
const sides = [];
try {
  sides.push(await workspace(100, 10_000), await workspace(10, 10));
  // So that no sample waits behind the writes of 10,000 jobs.
  sides[0].shell("sync");
  const jobs = ["#sessions .rows a", "#jobs .rows a", ".line"];
  await compare("Opening the sessions, the jobs and the newest one's output", SAMPLES, (side) => load(side, "session=default", jobs));
  await compare("Opening the oldest job", SAMPLES, (side) => load(side, "session=default&job=1", [...jobs, "#job-changes a"]));
  await compare("Opening the changes and their net diff", SAMPLES, (side) => load(side, "session=default&tab=changes", ["#changes .rows a", ".diff"]));
  await compare("The first of these, on a server that has just started", 7, async (side) => {
    await Promise.all([once(side.server.process, "exit"), side.server.process.kill("SIGKILL")]);
    side.server = await side.serve();
    return load(side, "session=default", jobs);
  });
} finally {
  await browser.close();
  for (const end of endings) end();
}
