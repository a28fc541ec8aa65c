// The requests that wait for a person.

import { ask } from "./api.js";
import { byId, element, keyedList, onPress, setText } from "./dom.js";

/** @typedef {{id: string, session: string, fields: [string, string][], escalate: boolean, wide: boolean, can_be_saved: boolean, can_be_rule: boolean}} Approval */

/** A click that comes this soon after the cards have moved was aimed at another one. */
const SETTLE_MS = 600;
let settleTimer = 0;

const list = byId("approvals");
const show = keyedList(list, (/** @type {Approval} */ { id }) => id, card);

/**
 * @param {Approval[]} approvals
 * @returns {void}
 */
export function showApprovals(approvals) {
  const hadFocus = list.contains(document.activeElement);
  if (!show(approvals)) return;
  if (hadFocus && !list.contains(document.activeElement)) byId("approvals-title").focus();
  const count = approvals.length;
  byId("approval-count").className = count ? "badge warn" : "";
  setText(byId("approval-count"), count ? `${count} waiting` : "");
  document.title = count ? `(${count}) Stockade` : "Stockade";

  const buttons = list.querySelectorAll("button");
  buttons.forEach((button) => (button.ariaDisabled = "true"));
  clearTimeout(settleTimer);
  settleTimer = window.setTimeout(() => buttons.forEach((button) => (button.ariaDisabled = null)), SETTLE_MS);
}

/**
 * @param {Approval} approval
 * @returns {{node: HTMLElement}}
 */
function card({ id, session, fields: [[, command], ...details], escalate, wide, can_be_saved, can_be_rule }) {
  const reason = element("input", "");
  reason.placeholder = "If not, tell the agent why";
  reason.ariaLabel = "Reason for denying";
  /** @type {(classes: string, label: string, answer: () => unknown) => HTMLElement} */
  const choice = (classes, label, answer) =>
    onPress(element("button", classes, label), () => ask(`approvals/${id}`, answer()).then((/** @type {{text: string}} */ { text }) => text));
  const deny = choice("danger", "Deny", () => ({ deny: reason.value }));
  reason.addEventListener("keydown", (event) => event.key === "Enter" && deny.click());

  const node = element(
    "article",
    escalate || wide ? "card approval escalated" : "card approval",
    element(
      "div",
      "row",
      element("h3", "", `Session ${session} asks`),
      escalate ? element("span", "badge bad", "outside the sandbox") : "",
      wide ? element("span", "badge bad", "wide access") : "",
      element("code", "quiet", id),
    ),
    element("pre", "", command),
    element("dl", "", ...details.flatMap(([label, text]) => [element("dt", "", label), element("dd", "", text)])),
    element(
      "div",
      "actions",
      choice("primary", "Approve", () => "approve"),
      can_be_saved ? choice("", "Save for workspace", () => ({ approve_for: "workspace" })) : "",
      can_be_rule ? choice("", "Always allow", () => "approve_always") : "",
      reason,
      deny,
    ),
  );
  node.ariaLabel = `Approval ${id}`;
  return { node };
}
