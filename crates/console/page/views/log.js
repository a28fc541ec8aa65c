// A window on a job's whole output. It grows at whichever end the person scrolls to, and otherwise stays still.

import { Refused, ask, pause } from "../lib/api.js";
import { byId, element, showProblem } from "../lib/dom.js";
import { query } from "../lib/place.js";

/**
 * @typedef {[number, number]} Cursors One for each stream.
 * @typedef {{stream: string, cursor: number, spans: [string, string][], is_failure: boolean}} Line
 * @typedef {{lines: Line[], start: Cursors, next: Cursors, has_later: boolean}} Passage
 * @typedef {{path: string, parts: Part[], isBusy: boolean}} View
 * @typedef {{node: HTMLElement, start: Cursors, next: Cursors, hasLater: boolean}} Part
 */

const MOST_LINES = 4000;
const MOST_CHARACTERS = 1 << 20;
/** This near to an end of the window, more is fetched. */
const NEAR_PX = 400;
const RETRY_MS = 1000;

const pane = byId("log");
/** It is replaced whenever the window moves elsewhere, which voids what is being fetched for the old one. */
let view = /** @type {View} */ ({ path: "", parts: [], isBusy: false });
/** These differ while the job has output that has not been asked for. */
let [latest, fetched] = ["", ""];

/**
 * Shows the end of that job's log.
 * @param {string} path Empty for none.
 * @returns {void}
 */
export function openLog(path) {
  [view, latest, fetched] = [{ path, parts: [], isBusy: false }, "", ""];
  pane.replaceChildren();
  pane.classList.remove("loaded");
  showProblem(byId("log-problem"), "");
  void fill();
}

/**
 * @param {string} stamp It changes when the output does.
 * @returns {void}
 */
export function followLog(stamp) {
  latest = stamp;
  void fill();
}

/**
 * Moves the window to the line that holds this byte, unless it has that line.
 * @param {string} stream
 * @param {number} cursor
 * @returns {Promise<HTMLElement | undefined>}
 */
export async function lineAt(stream, cursor) {
  const index = Number(stream === "stderr");
  if (!view.parts.some(({ start, next }) => start[index] <= cursor && cursor < next[index])) {
    const { path } = view;
    if (!(await moveTo(`place=around&${stream}=${cursor}`)) || view.path !== path) return undefined;
  }
  const lines = /** @type {HTMLElement[]} */ ([...pane.querySelectorAll(`.${stream}`)]);
  return lines.findLast((line) => Number(line.dataset.cursor) <= cursor) ?? lines[0];
}

/**
 * @param {string} place
 * @returns {Promise<boolean>} Whether the window is there now.
 */
async function moveTo(place) {
  view = { ...view, isBusy: true };
  const own = view;
  const passage = await fetchPassage(own, place);
  own.isBusy = false;
  if (!passage) return false;
  own.parts = [partOf(passage)];
  pane.replaceChildren(own.parts[0].node);
  pane.classList.add("loaded");
  pane.scrollTop = place ? 0 : pane.scrollHeight;
  // After whoever asked has scrolled to their line.
  setTimeout(fill);
  return true;
}

/**
 * @param {View} own
 * @param {string} place
 * @returns {Promise<Passage | undefined>}
 */
async function fetchPassage(own, place) {
  for (const stamp = latest; ; await pause(RETRY_MS)) {
    /** @type {Passage | Error} */
    const reply = await ask(`${own.path}/log?${place}`).catch((error) => error);
    if (own !== view) return undefined;
    showProblem(byId("log-problem"), reply instanceof Error ? reply.message : "");
    if (reply instanceof Refused) return undefined;
    if (reply instanceof Error) continue;
    if (!place.includes("before")) fetched = stamp;
    return reply;
  }
}

/**
 * Fetches what is missing at an end that is in view.
 * @returns {Promise<void>}
 */
async function fill() {
  const [own, first, last] = [view, view.parts[0], view.parts.at(-1)];
  if (!own.path || own.isBusy) return;
  if (!first || !last) return void (await moveTo(""));
  const canGrow = (last.hasLater || latest !== fetched) && !unfinished(last).some(isSelected);
  const isOnward = canGrow && below() < NEAR_PX;
  if (!isOnward && !(pane.scrollTop < NEAR_PX && first.start.some(Boolean))) return;

  const [stdout, stderr] = isOnward ? last.next : first.start;
  own.isBusy = true;
  const passage = await fetchPassage(own, query({ place: isOnward ? "after" : "before", stdout, stderr }));
  own.isBusy = false;
  if (!passage) return;
  const isFollowing = !last.hasLater && below() < 4 && !isSelected(pane);
  // It cannot keep up with a flood, and need not.
  if (isOnward && isFollowing && passage.has_later) return void (await moveTo(""));
  if (isOnward) append(last, partOf(passage));
  else prepend({ ...partOf(passage), hasLater: true });
  if (isOnward && isFollowing) pane.scrollTop = pane.scrollHeight;
  void fill();
}

/**
 * @param {Part} last
 * @param {Part} part
 * @returns {void}
 */
function append(last, part) {
  for (const line of unfinished(last)) line.remove();
  if (!last.node.firstChild) {
    part.start = last.start;
    view.parts.pop()?.node.remove();
  }
  view.parts.push(part);
  pane.append(part.node);
  while (isTooLarge() && !isSelected(view.parts[0].node)) keepingPlace(() => view.parts.shift()?.node.remove());
}

/**
 * @param {Part} part
 * @returns {void}
 */
function prepend(part) {
  view.parts.unshift(part);
  keepingPlace(() => pane.prepend(part.node));
  for (let last; (last = view.parts.at(-1)) && isTooLarge() && !isSelected(last.node); ) {
    view.parts.pop()?.node.remove();
    view.parts[view.parts.length - 1].hasLater = true;
  }
}

/**
 * @param {() => void} changeTop
 * @returns {void}
 */
function keepingPlace(changeTop) {
  const fromEnd = pane.scrollHeight - pane.scrollTop;
  changeTop();
  pane.scrollTop = pane.scrollHeight - fromEnd;
}

/** @returns {boolean} */
function isTooLarge() {
  const [first, last] = [view.parts[0], view.parts[view.parts.length - 1]];
  const lines = view.parts.reduce((sum, { node }) => sum + node.childElementCount, 0);
  const bytes = last.next[0] + last.next[1] - first.start[0] - first.start[1];
  // What is in view, and near it, must stay.
  return pane.scrollHeight > 4 * (pane.clientHeight + NEAR_PX) && view.parts.length > 3 && (lines > MOST_LINES || bytes > MOST_CHARACTERS);
}

/** @returns {number} */
function below() {
  return pane.scrollHeight - pane.scrollTop - pane.clientHeight;
}

/**
 * @param {Node} node
 * @returns {boolean}
 */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * @param {Part} part
 * @returns {Element[]} The next passage has these again.
 */
function unfinished({ node }) {
  return [...node.querySelectorAll(".unfinished")];
}

/**
 * @param {Passage} passage
 * @returns {Part}
 */
function partOf({ lines, start, next, has_later }) {
  const node = element("div", "");
  for (const { stream, cursor, spans, is_failure } of lines) {
    const classes = ["line", stream, is_failure && "failure", cursor >= next[Number(stream === "stderr")] && "unfinished"];
    const line = element("div", classes.filter(Boolean).join(" "), ...spans.map(([text, style]) => (style ? element("span", style, text) : text)));
    line.dataset.cursor = String(cursor);
    node.append(line);
  }
  return { node, start, next, hasLater: has_later };
}

pane.addEventListener("scroll", fill);
document.addEventListener("selectionchange", fill);
byId("log-start").addEventListener("click", () => moveTo("place=after"));
byId("log-end").addEventListener("click", () => moveTo(""));
