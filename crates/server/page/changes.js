// What calls have changed, each as a diff that can be undone.

import { ask } from "./api.js";
import { byId, clock, element, keyedList, onPress } from "./dom.js";

/** @typedef {{id: number, time: string, cause: string, between_calls: boolean, is_undone: boolean, summary: string}} Change */

const show = keyedList(byId("changes"), (/** @type {Change & {session: string}} */ { session, id }) => `${session}/${id}`, entry);

/**
 * @param {string} session
 * @param {Change[]} changes
 * @returns {void}
 */
export function showChanges(session, changes) {
  show(changes.map((change) => ({ ...change, session })));
}

/**
 * @param {Change & {session: string}} change
 * @returns {{node: HTMLElement, update: (change: Change) => void}}
 */
function entry({ session, id, time, cause, between_calls, summary }) {
  const path = `sessions/${session}/changes/${id}`;
  const undone = element("span", "badge quiet", "undone");
  const heading = element(
    "summary",
    "row",
    element("span", "figure number", String(id)),
    element("span", "clip", summary),
    element("code", "clip quiet", between_calls ? `between calls: ${cause}` : cause),
    undone,
    element("span", "figure", clock(time)),
  );
  const body = element("div", "body");
  const undo = onPress(element("button", "", `Undo change ${id}`), async () => {
    /** @type {{text: string}} */
    const { text } = await ask(`${path}/undo`, {});
    return text;
  });
  const node = element("details", "", heading, body);
  node.addEventListener("toggle", async () => {
    if (!node.open) return body.replaceChildren();
    /** @type {{diff: string, notes: string[]}} */
    const { diff, notes } = await ask(path).catch((error) => ({ diff: "", notes: [error.message] }));
    const warnings = notes.map((note) => element("p", "warn", note));
    body.replaceChildren(diff && painted(diff), ...warnings, element("div", "actions", undo));
  });
  return {
    node,
    update({ is_undone }) {
      if (is_undone && document.activeElement === undo) heading.focus();
      [undone.hidden, undo.hidden] = [!is_undone, is_undone];
    },
  };
}

/**
 * @param {string} diff
 * @returns {HTMLElement}
 */
function painted(diff) {
  const node = element("pre", "diff");
  node.tabIndex = 0;
  let isHeader = true;
  for (const line of diff.replace(/\n$/, "").split("\n")) {
    const startsFile = line.startsWith("diff ");
    isHeader = startsFile || (isHeader && !line.startsWith("@@"));
    const tone = startsFile ? "file" : isHeader ? "quiet" : { "+": "good", "-": "bad", "@": "busy" }[line.charAt(0)];
    // These repeat the line above them.
    if (!(isHeader && /^(---|\+\+\+|index) /.test(line))) node.append(element("span", tone ?? "", line));
  }
  return node;
}
