// Finds text and failures in all of a job's output, also in what the window does not hold.

import { ask } from "../lib/api.js";
import { byId, onEnter, setText } from "../lib/dom.js";
import { here, note, query } from "../lib/place.js";
import { lineAt } from "./log.js";

/** @typedef {{hits: [string, number][], has_more: boolean}} Hits */

const field = /** @type {HTMLInputElement} */ (byId("log-search"));
const [pane, verdict, failureButton] = [byId("log"), byId("log-found"), byId("next-failure")];
let path = "";
/** The hit that is shown. Failures have no text. @type {{text: string, index: number} | undefined} */
let current;
let latestRequest = 0;

/**
 * @param {string} jobPath
 * @returns {void}
 */
export function resetSearch(jobPath) {
  [path, current, field.value] = [jobPath, undefined, here("find")];
  latestRequest++;
  setText(verdict, "");
  setText(failureButton, "Next failure");
  if (!here("hit")) return;
  current = { text: field.value, index: Math.max(parseInt(here("hit")) - 1, 0) || 0 };
  void find(current.text, 0);
}

/** @returns {Promise<void>} */
export async function countFailures() {
  const own = path;
  // The button says why, if it is pressed.
  const found = /** @type {Hits | undefined} */ (await ask(`${path}/hits`).catch(() => undefined));
  if (found && own === path) setText(failureButton, `Next failure (${countOf(found)})`);
}

/**
 * @param {Hits} found
 * @returns {string}
 */
function countOf({ hits, has_more }) {
  return `${has_more ? "over " : ""}${hits.length}`;
}

/**
 * @param {string} text Empty for failures.
 * @param {number} step
 * @returns {Promise<void>}
 */
async function find(text, step) {
  const request = ++latestRequest;
  setText(verdict, "Searching…");
  /** @type {Hits | Error} */
  const found = await ask(`${path}/hits?${query({ text })}`).catch((error) => error);
  if (request !== latestRequest) return;
  mark(undefined, "");
  if (found instanceof Error) return setText(verdict, found.message);
  const count = found.hits.length;
  if (!count) return setText(verdict, text ? "No line has that." : "No line looks like a failure.");
  const index = ((current?.text === text ? current.index + step : Math.min(step, 0)) + count) % count;
  current = { text, index };
  note({ find: text, hit: index + 1 });
  const line = await lineAt(...found.hits[index]);
  if (request !== latestRequest) return;
  mark(line, text);
  setText(verdict, `${text ? "Match" : "Failure"} ${index + 1} of ${countOf(found)}`);
}

/**
 * @param {HTMLElement | undefined} line
 * @param {string} text
 * @returns {void}
 */
function mark(line, text) {
  pane.querySelector(".found")?.classList.remove("found");
  CSS.highlights.delete("found");
  if (!line) return;
  line.classList.add("found");
  const ranges = text ? rangesOf(line, text) : [];
  CSS.highlights.set("found", new Highlight(...ranges));
  pane.scrollTop += (ranges[0] ?? line).getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 3;
}

/**
 * A match can cross from one colour into the next.
 * @param {HTMLElement} line
 * @param {string} text
 * @returns {Range[]}
 */
function rangesOf(line, text) {
  const nodes = [...line.childNodes].map((node) => /** @type {Text} */ (node.firstChild ?? node));
  /** @type {(offset: number) => [Text, number]} */
  const locate = (offset) => {
    const node = nodes.find(({ length }) => offset <= length || ((offset -= length), false)) ?? nodes[0];
    return [node, offset];
  };
  const matches = (line.textContent ?? "").matchAll(new RegExp(text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "giu"));
  return [...matches].map(({ index, 0: match }) => {
    const range = new Range();
    range.setStart(...locate(index));
    range.setEnd(...locate(index + match.length));
    return range;
  });
}

/**
 * @param {number} step
 * @returns {void}
 */
function search(step) {
  if (field.value) void find(field.value, step);
  else field.focus();
}

onEnter(field, ({ shiftKey }) => search(shiftKey ? -1 : 1));
byId("next-match").addEventListener("click", () => search(1));
byId("previous-match").addEventListener("click", () => search(-1));
failureButton.addEventListener("click", () => find("", 1));
