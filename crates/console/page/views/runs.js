// Flow runs, and the chosen one as a timeline of its steps, attempts and sub-agents.

import { resource } from "../lib/api.js";
import { badge, byId, element, link, setChildren, setText, showProblem, toneOf } from "../lib/dom.js";
import { clock, dollars, duration } from "../lib/format.js";
import { listing } from "../lib/listing.js";
import { here, linkTo, linkWith, note, redraw } from "../lib/place.js";

/**
 * @typedef {{status: string, spent_usd: number, held_usd: number, started: number, notes: string[], kept_forks: string[]}} Common
 * @typedef {{address: string, queue: string, workflow: string}} Temporal
 * @typedef {Common & {run: string, flow: ?string, session: string, budget_usd: number, latest: number, temporal: ?Temporal}} Run
 * @typedef {{tool: string, started: number, ended: number, is_error: boolean}} Call
 * @typedef {Common & {place: number, depth: number, name: string, item: ?string, error: ?string, ended: ?number, calls: Call[], jobs: [?string, number][]}} Step
 * @typedef {{as_of: ?number, has_ended: boolean, problem: ?string}} Remote
 */

const MAX_INDENT = 6;
const STATUSES = { running: "Running", completed: "Completed", failed: "Failed", interrupted: "Interrupted" };

let [now, newest, sessions] = [0, "", new Set([""])];
/** The stretch of time that the timeline shows. */
let [start, end] = [0, 0];

const chosen = () => here("run") || newest;
const runs = listing(byId("runs"), { noun: "runs", empty: "No flow has run in this workspace.", statuses: { ...STATUSES, submitted: "Left on Temporal" } }, (/** @type {Run} */ { run }) => run, row);
const steps = listing(
  byId("steps"),
  { noun: "steps", prefix: "step-", empty: "No step has started.", statuses: { ...STATUSES, skipped: "Skipped" } },
  (/** @type {Step} */ { place }) => String(place),
  lane,
);
const loadRuns = resource(runs.problem, (/** @type {import("../lib/listing.js").Page<Run> | undefined} */ page) => {
  if (page && newest !== (newest = page.rows[0]?.run ?? "")) redraw();
  runs.show(page, chosen());
});
const loadSteps = resource(steps.problem, (/** @type {import("../lib/listing.js").Page<Step> & {run: Run, remote: ?Remote} | undefined} */ page) => {
  showRun(page?.run, page?.remote ?? null);
  steps.show(page);
});

/**
 * @param {import("../main.js").Overview} overview
 * @returns {void}
 */
export function showRuns(overview) {
  [now, sessions] = [overview.now, new Set(overview.sessions.map(({ name }) => name))];
  // No stamp tells of a run's process that dies, or of what workers do.
  loadRuns(runs.pathFor("runs"), now);
  byId("run").hidden = !chosen();
  if (chosen()) loadSteps(steps.pathFor(`runs/${encodeURIComponent(chosen())}`), now);
}

/**
 * @param {Run} run
 * @returns {string}
 */
function costOf({ spent_usd, held_usd, budget_usd }) {
  return `${dollars(spent_usd)} spent${held_usd ? ` and ${dollars(held_usd)} held` : ""}, of $${budget_usd}`;
}

/** @returns {{node: HTMLElement, update: (run: Run) => void}} */
function row() {
  const node = element("a", "row");
  return {
    node,
    update(run) {
      node.href = linkWith({ run: run.run, "step-search": null, "step-status": null, "step-from": null });
      setChildren(node, run, () => [
        element("code", "clip", run.flow?.split("/").pop() ?? "agent"),
        run.temporal ? element("span", "badge quiet", "Temporal") : "",
        element("span", "figure", `${clock(run.started)} · ${costOf(run)}`),
        badge(element("span", ""), run.status),
      ]);
    },
  };
}

/**
 * @param {Run | undefined} run
 * @param {?Remote} remote
 * @returns {void}
 */
function showRun(run, remote) {
  byId("run-head").hidden = !run;
  if (!run) return;
  const isGoing = run.status === "running" || (run.status === "submitted" && !remote?.has_ended);
  [start, end] = [run.started, isGoing ? Math.max(now, run.latest) : run.latest];
  setText(byId("run-title"), run.flow ?? "An agent");
  badge(byId("run-status"), run.status);
  const facts = [
    ["run", run.run],
    ["session", run.session],
    ["time", `${clock(start)}, for ${duration(end - start)}`],
    ["cost", costOf(run) + (run.held_usd ? ". What is held is the most that requests can cost whose cost has not been reported." : "")],
    ...(run.temporal ? [["Temporal", `The workflow ${run.temporal.workflow}, on the queue ${run.temporal.queue} at ${run.temporal.address}`]] : []),
    ...(remote ? [["workers", progressOf(run, remote)]] : []),
  ];
  setChildren(byId("run-facts"), facts, () => facts.flatMap(([label, text]) => [element("dt", "", label), element("dd", "", text)]));
  showProblem(byId("run-notes"), run.notes.join("\n"));
  setChildren(byId("run-forks"), [run.kept_forks, run.kept_forks.map((name) => sessions.has(name))], () => forkLinks(run));
}

/**
 * @param {Run} run
 * @param {Remote} remote
 * @returns {string}
 */
function progressOf({ run, session, latest }, { as_of, has_ended, problem }) {
  const command = `stockade --session ${session} flow status ${run}`;
  if (has_ended) return `They have finished. To bring the results here: ${command}`;
  if (problem || !as_of) return `Their progress since ${clock(as_of ?? latest)} is unknown. ${problem ?? "The file store has not answered yet."}`;
  return `This is what they have recorded in the file store. A step's cost and calls show when it ends. To collect the results: ${command}`;
}

/**
 * @param {Common} owner
 * @returns {HTMLElement[]}
 */
function forkLinks({ kept_forks }) {
  return kept_forks.filter((session) => sessions.has(session)).map((session) => link(linkTo({ session, tab: "changes" }), `Its work, in the fork ${session}`));
}

/**
 * @param {[?string, number]} job
 * @returns {HTMLElement}
 */
function jobLink([session, job]) {
  if (session && sessions.has(session)) return link(linkTo({ session, job }), `Job ${job}`);
  return element("span", "quiet", `Job ${job}, ${session ? `dropped with ${session}` : "on a worker"}`);
}

/** @returns {{node: HTMLElement, update: (step: Step) => void}} */
function lane() {
  const [name, time, cost, status] = [element("span", "clip"), element("span", "figure"), element("span", "figure"), element("span", "")];
  const [track, reason, links] = [Object.assign(element("div", ""), { role: "img" }), element("p", ""), element("div", "actions")];
  const node = element("div", "lane", name, track, time, cost, status, reason, links);
  return {
    node,
    update(step) {
      const [ended, title] = [step.ended ?? end, step.item ? `${step.name} ${step.item}` : step.name];
      // Below its parent, the last part of its name is enough.
      setText(name, step.depth && !here("step-search") && !here("step-status") ? `↳ ${step.name.slice(step.name.lastIndexOf("[") + 1, -1)}` : title);
      name.title = title;
      name.style.setProperty("--depth", String(Math.min(step.depth, MAX_INDENT)));
      track.className = `track ${toneOf(step.status)}`;
      track.ariaLabel = `${step.name}, from ${duration(step.started - start)}, with ${step.calls.length} tool calls`;
      setChildren(track, [step.calls.length, step.started, ended, start, end], () => [
        bar("whole", step.started, ended, step.name),
        ...step.calls.map((call) => bar(call.is_error ? "bad" : "", call.started, call.ended, call.tool)),
      ]);
      setText(time, duration(ended - step.started));
      setText(cost, `${dollars(step.spent_usd)} spent${step.held_usd ? `, ${dollars(step.held_usd)} held` : ""}`);
      badge(status, step.status);
      reason.className = toneOf(step.status);
      showProblem(reason, [step.error ?? [], step.notes].flat().join("\n"));
      const jobs = step.status === "completed" ? [] : step.jobs;
      const exist = [...jobs.map(([session]) => session ?? ""), ...step.kept_forks].map((session) => sessions.has(session));
      setChildren(links, [jobs, step.kept_forks, exist], () => [...jobs.map(jobLink), ...forkLinks(step)]);
    },
  };
}

/**
 * @param {string} classes
 * @param {number} from
 * @param {number} to
 * @param {string} title
 * @returns {HTMLElement}
 */
function bar(classes, from, to, title) {
  const [node, length] = [element("span", classes), Math.max(end - start, 1)];
  node.style.left = `${((from - start) / length) * 99.5}%`;
  node.style.width = `${((to - from) / length) * 99.5}%`;
  node.title = `${title}, ${duration(to - from)}`;
  return node;
}

// It follows the newest run until the person picks one, or starts to read.
for (const event of ["pointerdown", "focusin"]) byId("run").addEventListener(event, () => note({ run: chosen() }));
