// What a person does, and what came of it. That stays with the thing that it was done to, across a reload too.

import { byId, setText, showProblem } from "./dom.js";
import { clock } from "./format.js";
import { redraw } from "./place.js";

/** @typedef {{text: string, is_short: boolean, has_conflicts?: boolean, has_work?: boolean, change_id?: ?number, time?: number}} Outcome */

/** The subject for an action that takes its own card or row away. */
export const PAGE = "page";
const STORED = "stockade-outcomes";
const MOST_KEPT = 100;
/** A notice of success goes after this long. Any other stays until it is closed. */
const NOTICE_MS = 10_000;

/** @type {{server?: string, outcomes?: [string, Outcome][]}} */
const stored = JSON.parse(sessionStorage.getItem(STORED) ?? "{}");
const outcomes = new Map(stored.outcomes);
/** @type {Set<string>} */
const underWay = new Set();

/**
 * @param {string} subject
 * @param {Outcome | undefined} outcome
 * @returns {void}
 */
function keep(subject, outcome) {
  outcomes.delete(subject);
  if (outcome) outcomes.set(subject, { ...outcome, time: Date.now() });
  sessionStorage.setItem(STORED, JSON.stringify({ server: stored.server, outcomes: [...outcomes].slice(-MOST_KEPT) }));
  redraw();
}

/**
 * On another server, the same names and numbers may mean other things.
 * @param {string} server
 * @returns {void}
 */
export function forgetOthers(server) {
  if (stored.server !== server) outcomes.clear();
  stored.server = server;
}

/**
 * @param {HTMLElement} node
 * @param {string} subject
 * @returns {Outcome | undefined}
 */
export function showOutcome(node, subject) {
  const outcome = underWay.has(subject) ? undefined : outcomes.get(subject);
  node.className = `outcome ${outcome?.is_short ? "warn" : ""}`;
  showProblem(node, underWay.has(subject) ? "Waiting for the server…" : outcome ? `${clock(outcome.time ?? 0)} · ${outcome.text}` : "");
  return outcome;
}

/**
 * Returns a function that runs `action`, one at a time, and keeps what it returns or why it failed.
 * @param {HTMLElement} button
 * @param {() => string} subjectOf
 * @param {() => Promise<Outcome | undefined>} action
 * @returns {() => Promise<void>}
 */
export function pressing(button, subjectOf, action) {
  return async () => {
    if (button.ariaDisabled === "true") return;
    const subject = subjectOf();
    // Unlike `disabled`, this keeps the keyboard's place.
    button.ariaDisabled = "true";
    underWay.add(subject);
    redraw();
    const outcome = await action().catch((/** @type {Error} */ error) => ({ text: error.message, is_short: true }));
    button.ariaDisabled = null;
    underWay.delete(subject);
    keep(subject, outcome);
  };
}

/**
 * @param {HTMLElement} button
 * @param {() => string} subjectOf
 * @param {() => Promise<Outcome | undefined>} action
 * @returns {HTMLElement}
 */
export function onPress(button, subjectOf, action) {
  button.addEventListener("click", pressing(button, subjectOf, action));
  return button;
}

/**
 * For what cannot be taken back.
 * @param {string} question
 * @param {string} yes
 * @returns {Promise<boolean>}
 */
export function isConfirmed(question, yes) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  setText(byId("confirm-text"), question);
  setText(byId("confirm-yes"), yes);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

/** @returns {void} */
export function showNotice() {
  const outcome = showOutcome(byId("notice-text"), PAGE);
  if (outcome && !outcome.is_short && Date.now() - (outcome.time ?? 0) > NOTICE_MS) keep(PAGE, undefined);
  byId("close-notice").hidden = byId("notice-text").hidden;
}

byId("close-notice").addEventListener("click", () => keep(PAGE, undefined));
