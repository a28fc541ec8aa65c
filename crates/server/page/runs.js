// Flow runs, each as a timeline of its steps with their cost.

import { badge, byId, clock, duration, element, keyedList, setText, toneOf } from "./dom.js";

/**
 * @typedef {{tool: string, started: number, ended: number, is_error: boolean}} Call
 * @typedef {{name: string, status: string, cost_usd: number, error: ?string, started: number, ended: ?number, calls: Call[]}} Step
 * @typedef {object} Run
 * @property {string} run
 * @property {?string} flow
 * @property {string} status
 * @property {number} cost_usd
 * @property {number} budget_usd
 * @property {number} started
 * @property {number} latest
 * @property {Step[]} steps
 * @property {number} steps_left_out
 */

const list = byId("runs");
const show = keyedList(list, (/** @type {Run} */ { run }) => run, entry);

/**
 * @param {Run[]} runs
 * @param {number} now By the server's clock.
 * @returns {void}
 */
export function showRuns(runs, now) {
  const wasEmpty = !list.firstChild;
  show(runs.map((run) => (run.status === "running" ? { ...run, latest: now } : run)));
  if (wasEmpty) list.querySelector("details")?.setAttribute("open", "");
}

/**
 * @param {number} amount
 * @returns {string}
 */
function dollars(amount) {
  return `$${amount.toFixed(amount < 10 ? 4 : 2)}`;
}

/**
 * @param {Run} first
 * @returns {{node: HTMLElement, update: (run: Run) => void}}
 */
function entry(first) {
  const [name, figures, status] = [element("code", "clip"), element("span", "figure"), element("span", "")];
  const body = element("div", "body");
  const node = element("details", "", element("summary", "row", name, figures, status), body);
  node.open = first.status === "running";
  let drawn = "";
  return {
    node,
    update(run) {
      if (drawn === (drawn = `${run.status} ${run.latest}`)) return;
      setText(name, run.flow?.split("/").pop() ?? "agent");
      name.title = `${run.flow ?? ""} ${run.run}`.trim();
      setText(figures, `${clock(run.started)} · ${duration(run.latest - run.started)} · ${dollars(run.cost_usd)} of $${run.budget_usd}`);
      badge(status, run.status);
      const more = run.steps_left_out ? element("p", "quiet", `${run.steps_left_out} more steps are in the trace.`) : "";
      body.replaceChildren(...run.steps.map((step) => lane(step, run)), more);
    },
  };
}

/**
 * @param {Step} step
 * @param {Run} run
 * @returns {HTMLElement}
 */
function lane(step, run) {
  const [ended, length] = [step.ended ?? run.latest, Math.max(run.latest - run.started, 1)];
  /** @type {(classes: string, from: number, to: number, title: string) => HTMLElement} */
  const bar = (classes, from, to, title) => {
    const node = element("span", classes);
    node.style.left = `${((from - run.started) / length) * 99.5}%`;
    node.style.width = `${((to - from) / length) * 99.5}%`;
    node.title = `${title}, ${duration(to - from)}`;
    return node;
  };
  const calls = step.calls.map((call) => bar(call.is_error ? "bad" : "", call.started, call.ended, call.tool));
  const track = element("div", `track ${toneOf(step.status)}`, bar("whole", step.started, ended, step.name), ...calls);
  track.role = "img";
  track.ariaLabel = `From ${duration(step.started - run.started)}, with ${calls.length} tool calls`;
  return element(
    "div",
    "lane",
    element("span", "clip", step.name),
    track,
    element("span", "figure", duration(ended - step.started)),
    element("span", "figure", dollars(step.cost_usd)),
    badge(element("span", ""), step.status),
    step.error ? element("p", toneOf(step.status), step.error) : "",
  );
}
