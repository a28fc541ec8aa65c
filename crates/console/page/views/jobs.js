// A session's jobs, and how the chosen one stands.

import { onPress, showOutcome } from "../lib/actions.js";
import { Refused, act, pause, request, resource, sessionPath } from "../lib/api.js";
import { badge, byId, element, link, setChildren, setText, showLink, showProblem } from "../lib/dom.js";
import { clock, duration } from "../lib/format.js";
import { listing } from "../lib/listing.js";
import { here, linkTo, linkWith, note, query } from "../lib/place.js";
import { followLog, openLog } from "./log.js";
import { countFailures, resetSearch } from "./log-search.js";

/**
 * @typedef {{job_id: number, status: string, command: string, started: ?number, wall_ms?: number, error?: {message: string}} & Ending} Job
 * @typedef {{exit_code?: number, signal?: number, left_running?: string[], left_running_ended?: string}} Ending
 * @typedef {object} Standing
 * @property {string} command
 * @property {string} folder
 * @property {number} started
 * @property {string} status
 * @property {string} headline
 * @property {string[]} findings
 * @property {boolean} is_live
 * @property {boolean} is_confined
 * @property {boolean} waits_for_input
 * @property {number} length
 * @property {?string} screen
 */

/** Between two fetches of a job that never stops printing. */
const BREATH_MS = 150;
const RETRY_MS = 1000;
const STATUSES = { running: "Live", completed: "Completed", failed: "Failed", timed_out: "Timed out", canceled: "Stopped", limit_exceeded: "Past a limit", unknown: "Unknown" };

let [session, id, now] = ["", "", 0];
/** @type {{path: string, end: AbortController} | undefined} */
let watched;

const jobs = listing(byId("jobs"), { noun: "jobs", empty: "This session has run nothing yet.", statuses: STATUSES }, (/** @type {Job} */ job) => String(job.job_id), row);
const loadList = resource(jobs.problem, (/** @type {import("../lib/listing.js").Page<Job> | undefined} */ page) => jobs.show(page, id));
const loadEffects = resource(byId("job-effects-problem"), (/** @type {{change_ids: number[], not_covered: string[]} | undefined} */ effects) => {
  const links = () => effects?.change_ids.map((change) => link(linkTo({ session, tab: "changes", change }), `Change ${change}`)) ?? [];
  setChildren(byId("job-changes"), [session, effects?.change_ids], links);
  showProblem(byId("job-uncovered"), effects?.not_covered.length ? `Undo cannot restore what it did to ${effects.not_covered.join(", ")}.` : "");
});

/**
 * @param {import("./sessions.js").Session} chosen
 * @param {import("../main.js").Overview} overview
 * @returns {void}
 */
export function showJobs({ id: sessionId, name, latest, jobs: stamp, changes }, overview) {
  // It follows the newest job until the person picks one, or starts to read.
  [session, id, now] = [name, here("job") || String(latest?.id ?? ""), overview.now];
  loadList(jobs.pathFor(`${sessionPath(sessionId)}/jobs`), stamp);
  byId("job").hidden = !id;
  if (!id) return leaveJob();
  const path = `${sessionPath(sessionId)}/jobs/${encodeURIComponent(id)}`;
  if (watched?.path !== path) void watch(path);
  loadEffects(`${path}/effects`, [changes, overview.policy]);
  setText(byId("job-title"), `Job ${id}`);
  setText(byId("stop"), `Stop job ${id}`);
  showLink(byId("follow-newest"), here("job") && linkToJob(null));
  showOutcome(byId("job-outcome"), path);
}

/** @returns {void} */
export function leaveJob() {
  watched?.end.abort();
  watched = undefined;
  openLog("");
}

/**
 * @param {?number} job
 * @returns {string}
 */
function linkToJob(job) {
  return linkWith({ job, find: null, hit: null });
}

/** @returns {{node: HTMLElement, update: (job: Job) => void}} */
function row() {
  const [number, command, time, status] = [element("span", "figure number"), element("code", "clip"), element("span", "figure"), element("span", "")];
  const node = element("a", "row", number, command, time, status);
  // The end of its output may be below the window. The arrow keys, whose clicks have no `detail`, stay in the list.
  node.addEventListener("click", ({ detail }) => detail > 0 && byId("log").scrollIntoView({ block: "nearest" }));
  return {
    node,
    update(job) {
      node.href = linkToJob(job.job_id);
      setText(number, String(job.job_id));
      setText(command, job.error?.message ?? job.command);
      const length = job.status === "running" ? now - (job.started ?? now) : job.wall_ms;
      setText(time, [job.started && clock(job.started), length !== undefined && duration(length)].filter(Boolean).join(" · "));
      showStatus(status, job);
    },
  };
}

/**
 * @param {HTMLElement} node
 * @param {Job} job
 * @returns {void}
 */
function showStatus(node, { status, exit_code, signal, left_running, left_running_ended }) {
  if (left_running && status !== "running") badge(node, "running", "left running");
  else if (left_running_ended === "timed_out") badge(node, "timed_out", "leftovers timed out");
  else if (status === "failed") badge(node, status, exit_code === undefined ? `signal ${signal}` : `exit ${exit_code}`);
  else badge(node, status, status === "canceled" ? "stopped" : undefined);
}

/**
 * @param {string} path
 * @returns {Promise<void>}
 */
async function watch(path) {
  leaveJob();
  watched = { path, end: new AbortController() };
  const { signal } = watched.end;
  showStanding(undefined);
  showProblem(byId("job-problem"), "");
  openLog(path);
  resetSearch(path);
  for (let seen = ""; !signal.aborted; ) {
    /** @type {Standing | Error} */
    const reply = await request(`${path}?${query({ seen })}`, { signal }).catch((error) => error);
    if (signal.aborted) return;
    showProblem(byId("job-problem"), reply instanceof Error ? reply.message : "");
    if (reply instanceof Refused && reply.status < 500) return showStanding(undefined);
    if (!(reply instanceof Error)) {
      showStanding(reply);
      followLog(`${reply.length} ${reply.is_live}`);
      if (!reply.is_live) return countFailures();
    }
    // A tab that is hidden keeps no connection waiting.
    seen = reply instanceof Error || document.hidden ? "" : String(reply.length);
    await pause(seen ? BREATH_MS : RETRY_MS);
  }
}

/**
 * @param {Standing | undefined} job
 * @returns {void}
 */
function showStanding(job) {
  if (!job?.is_live && document.activeElement === byId("stop")) byId("job-title").focus({ preventScroll: true });
  byId("stop").hidden = !job?.is_live;
  byId("job-status").hidden = !job;
  if (job) badge(byId("job-status"), job.status, job.headline.replace("canceled", "stopped").replace("_", " "));
  showProblem(byId("job-command"), job?.command ?? "");
  setText(byId("job-facts"), job ? `${clock(job.started)} · in ${job.folder}` : "");
  showProblem(byId("screen"), job?.screen ?? "");
  const notes = job && [
    job.command.endsWith("…") && "Only the first 500 characters of a command are stored.",
    !job.is_confined && "No sandbox confines this job.",
    job.waits_for_input && `It waits for input. To type: stockade --session ${session} attach ${id}`,
    ...job.findings,
  ];
  showProblem(byId("job-notes"), notes?.filter(Boolean).join("\n") ?? "");
}

for (const event of ["pointerdown", "focusin", "wheel"]) {
  byId("job").addEventListener(event, ({ target }) => target === byId("follow-newest") || note({ session, job: id }), { passive: true });
}
onPress(byId("stop"), () => watched?.path ?? "", () => act(`${watched?.path}/stop`));
