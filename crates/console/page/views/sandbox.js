// All that `stockade status` says, and the rules and grants that people have saved. A status builds a sandbox, so it is not polled.

import { PAGE, onPress } from "../lib/actions.js";
import { act, resource, sessionPath } from "../lib/api.js";
import { badge, byId, element, keyedList, setChildren, setText, showProblem } from "../lib/dom.js";
import { here, redraw } from "../lib/place.js";

/** @typedef {{mode: string, backend: string, text: string}} Status */
/** @typedef {{text: string, path: string, body: unknown}} Removable */
/** @typedef {{rules: {text: string, rule: unknown}[], grants: {text: string, session: string, permission: string, scope: string}[], problems: string[]}} Saved */

/** @type {Record<string, string | undefined>} */
const TONES = { enforced: "good", "not enforced": "warn", notes: "warn" };
let [checks, isLive] = [0, false];

const unknown = element("p", "");
const loadOwn = resource(unknown, (/** @type {Status | undefined} */ status) => {
  const [node, isConfined] = [byId("confinement"), status?.backend !== "none"];
  node.hidden = !status && !unknown.textContent;
  if (status && isLive) badge(node, isConfined ? "canceled" : "failed", `${status.mode} mode · ${isConfined ? status.backend : "no sandbox"}`);
  else badge(node, "failed", "sandbox unknown");
});
const loadStatus = resource(byId("status-problem"), (/** @type {Status | undefined} */ status) => setChildren(byId("status"), status, () => outline(status?.text ?? "")));
const [showRules, showGrants] = ["rules", "grants"].map((id) => keyedList(byId(id), (/** @type {Removable} */ item) => JSON.stringify(item), removable));
const loadSaved = resource(byId("saved-problem"), (/** @type {Saved | undefined} */ saved) => {
  showProblem(byId("saved-notes"), saved?.problems.join("\n") ?? "");
  showRules(saved?.rules.map(({ text, rule }) => ({ text, path: "rules/forget", body: rule })) ?? []);
  showGrants(
    saved?.grants.map(({ text, session, permission, scope }) => ({
      text: scope === "session" ? `${session}: ${text}` : text,
      path: `${sessionPath(session)}/grants/forget`,
      body: { permission, scope },
    })) ?? [],
  );
  for (const kind of /** @type {const} */ (["rules", "grants"])) byId(`no-${kind}`).hidden = saved?.[kind].length !== 0 || saved.problems.length > 0;
});

/**
 * @param {import("../main.js").Overview} overview
 * @param {boolean} isCurrent
 * @returns {void}
 */
export function showConfinement({ policy, own_session }, isCurrent) {
  isLive = isCurrent;
  loadOwn(`${sessionPath(own_session)}/sandbox`, [policy, checks]);
}

/**
 * @param {import("../main.js").Overview} overview
 * @returns {void}
 */
export function showSandbox({ policy, saved, own_session }) {
  const session = here("session") || own_session;
  setText(byId("status-title"), `The sandbox of the session ${session}`);
  loadStatus(`${sessionPath(session)}/sandbox`, [policy, saved, checks]);
  loadSaved("saved", [policy, saved]);
}

/**
 * The text has lines of `label: value`, and lists under a line of `label:`.
 * @param {string} text
 * @returns {HTMLElement[]}
 */
function outline(text) {
  const entries = text.split(/\n(?! )/).filter(Boolean).map((entry) => /^([^:\n]*):\s*(.*)$/s.exec(entry)?.slice(1) ?? ["", entry]);
  // The notes say what of the configuration is ignored, which is the first thing to know.
  return entries
    .toSorted(([one], [other]) => Number(other === "notes") - Number(one === "notes"))
    .flatMap(([label, value]) => [
      element("dt", TONES[label] ?? "", label),
      element("dd", "", value.startsWith("- ") ? element("ul", "", ...value.slice(2).split("\n  - ").map((item) => element("li", "", item))) : value),
    ]);
}

/**
 * @param {Removable} item
 * @returns {{node: HTMLElement}}
 */
function removable({ text, path, body }) {
  const button = Object.assign(element("button", "danger", "Remove"), { ariaLabel: `Remove ${text}` });
  return { node: element("li", "row", element("span", "", text), onPress(button, () => PAGE, () => act(path, body))) };
}

byId("check-sandbox").addEventListener("click", () => {
  checks++;
  redraw();
});
