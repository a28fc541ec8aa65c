// What a session has changed: one change, or the sum of all from one on. Either can be taken back.

import { onPress, showOutcome } from "../lib/actions.js";
import { act, resource, sessionPath } from "../lib/api.js";
import { badge, byId, element, keyedList, link, setChildren, setText, showLink, showProblem } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { listing } from "../lib/listing.js";
import { here, linkTo, linkWith, query } from "../lib/place.js";
import { painted, titleOf } from "./diff.js";

/** @typedef {{id: number, time: string, cause: string, job_id: ?number, between_calls: boolean, summary: string, status: string, left: string[]}} Change */
/** @typedef {{job_id: ?number, cause: string, not_covered: string[]}} Uncovered */
/** @typedef {{first: number, last: number, digest: string, change: ?Change, files: string[], has_more: boolean, notes: string[]}} Diff */

const WHOLE_SESSION = "1..";

let [session, path] = ["", ""];
/** @type {Diff | undefined} */
let shown;

const chosen = () => here("change") || WHOLE_SESSION;
const subject = () => `${path}/${encodeURIComponent(chosen())}`;

const changes = listing(
  byId("changes"),
  { noun: "changes", empty: "No change is recorded in this session.", statuses: { standing: "Not undone", undone: "Undone", partly_undone: "Partly undone" } },
  (/** @type {Change} */ { id }) => String(id),
  row,
);
const loadList = resource(changes.problem, (/** @type {import("../lib/listing.js").Page<Change> & {uncovered: Uncovered[]} | undefined} */ page) => {
  changes.show(page, chosen());
  byId("uncovered").hidden = !page?.uncovered.length;
  setChildren(byId("uncovered-calls"), [session, page?.uncovered], () => page?.uncovered.map(uncoveredCall) ?? []);
});
const loadDiff = resource(byId("change-problem"), showDiff);
const showFiles = keyedList(
  byId("change-files"),
  (/** @type {string} */ patch) => patch,
  (patch) => ({ node: element("div", "file", element("h4", "", element("code", "", titleOf(patch))), painted(patch)) }),
);

/**
 * @param {import("./sessions.js").Session} chosenSession
 * @param {import("../main.js").Overview} overview
 * @returns {void}
 */
export function showChanges({ id, name, live, changes: stamp }, { now, policy }) {
  [session, path] = [name, `${sessionPath(id)}/changes`];
  // What a job changes between calls is only stored when someone asks.
  loadList(changes.pathFor(path), [live ? now : stamp, policy]);
  loadDiff(`${subject()}?${query({ skip: here("skip") })}`, [stamp, policy]);
}

/** @returns {{node: HTMLElement, update: (change: Change) => void}} */
function row() {
  const node = element("a", "row");
  return {
    node,
    update(change) {
      node.href = linkWith({ change: change.id, skip: null });
      setChildren(node, change, () => [
        element("span", "figure number", String(change.id)),
        element("span", "clip", change.summary),
        element("code", "clip quiet", change.between_calls ? `between calls: ${change.cause}` : change.cause),
        change.status !== "standing" ? badge(element("span", ""), change.status) : change.left.length ? element("span", "badge warn", "partly covered") : "",
        element("span", "figure", clock(change.time)),
      ]);
    },
  };
}

/**
 * @param {Uncovered} call
 * @returns {HTMLElement}
 */
function uncoveredCall({ job_id: job, cause, not_covered }) {
  return element("li", "", element("code", "", job ? link(linkTo({ session, job }), cause) : cause), ` changed ${not_covered.join(", ")}`);
}

/**
 * @param {Diff | undefined} diff
 * @returns {void}
 */
function showDiff(diff) {
  shown = diff;
  const { first = 1, last = 0, change, files = [], notes = [] } = diff ?? {};
  const range = first === last ? `change ${first}` : `changes ${first} to ${last}`;
  const sum = chosen() === WHOLE_SESSION ? "All that this session has changed" : `All from change ${first} on`;
  setText(byId("change-title"), diff ? (change ? `Change ${first}` : sum) : "Changes");
  showProblem(byId("change-cause"), change?.cause ?? "");
  showLink(byId("change-job"), Boolean(change?.job_id) && linkTo({ session, job: change?.job_id }));
  showLink(byId("whole-session"), chosen() !== WHOLE_SESSION && linkWith({ change: null, skip: null }));
  showLink(byId("rewind-here"), Boolean(change) && linkWith({ change: `${first}..`, skip: null }));

  const isPartly = change?.status === "partly_undone";
  const left = isPartly ? [`Only partly undone. Still as the change left it: ${change.left.join(", ")}.`] : [];
  showProblem(byId("change-notes"), [...left, ...notes.filter((text) => !(change?.status.endsWith("undone") && text.startsWith("not covered")))].join("\n"));
  const undo = byId("undo");
  setText(undo, change ? `Undo ${range}${isPartly ? " again" : ""}` : `Rewind: undo ${range}`);
  const isDone = first > last || change?.status === "undone";
  if (isDone && document.activeElement === undo) byId("change-title").focus({ preventScroll: true });
  undo.hidden = isDone;
  showOutcome(byId("change-outcome"), subject());

  showFiles(files);
  byId("no-difference").hidden = !diff || files.length > 0;
  const skipped = Number(here("skip"));
  showLink(byId("first-files"), skipped > 0 && linkWith({ skip: null }));
  showLink(byId("more-files"), diff?.has_more && linkWith({ skip: skipped + files.length }));
}

// Only what is shown is taken back: no later change, and nothing that one of these has gained since.
onPress(byId("undo"), subject, () => act(`${path}/${shown?.change ? shown.first : `${shown?.first}..${shown?.last}`}/undo`, { digest: shown?.digest }));
