// Merging a fork, and dropping a session.

import { PAGE, forget, isConfirmed, onPress, showOutcome } from "../lib/actions.js";
import { Refused, act, sessionPath } from "../lib/api.js";
import { element, setText } from "../lib/dom.js";
import { here, linkTo } from "../lib/place.js";

/** @typedef {import("./sessions.js").Session} Session */
/** @typedef {import("../main.js").Overview} Overview */

/** @type {WeakMap<Overview, Set<string>>} */
const names = new WeakMap();

/**
 * The session that a fork is merged into: its parent, unless that has been dropped.
 * @param {Session} fork
 * @param {Overview} overview
 * @returns {string}
 */
export function targetOf({ parent }, overview) {
  const existing = names.get(overview) ?? new Set(overview.sessions.map(({ name }) => name));
  names.set(overview, existing);
  return [parent ?? "", "default"].find((name) => existing.has(name)) ?? overview.own_session;
}

/** @returns {{node: HTMLElement, show: (session: Session, overview: Overview) => void}} */
export function sessionActions() {
  let [name, into] = ["", ""];
  const subject = () => `${sessionPath(name)}/merge`;
  const [merge, ...preferring] = [undefined, "fork", "target"].map((prefer) =>
    onPress(element("button", prefer ? "" : "primary"), subject, () => act(subject(), { into, prefer })),
  );
  const drop = onPress(element("button", "danger"), () => PAGE, () => dropSession(name, into));
  const outcome = Object.assign(element("p", ""), { role: "status" });
  return {
    node: element("div", "stack", element("div", "actions", merge, ...preferring, drop), outcome),
    show(session, overview) {
      [name, into] = [session.name, targetOf(session, overview)];
      const hasConflicts = showOutcome(outcome, subject())?.has_conflicts;
      merge.hidden = !session.parent;
      setText(merge, `Merge ${name} into ${into}`);
      preferring.forEach((button, index) => {
        button.hidden = !hasConflicts;
        setText(button, `Merge, and keep ${index ? into : name}'s side of each conflict`);
      });
      setText(drop, `Drop ${name}`);
    },
  };
}

/**
 * @param {string} name
 * @param {string} next The session to show afterwards.
 * @returns {Promise<import("../lib/actions.js").Outcome | undefined>}
 */
async function dropSession(name, next) {
  const loss = `Drop ${name}? Its jobs are stopped. Their output, its history for undo, its home and what it has installed in an image are deleted for good.`;
  if (!(await isConfirmed(loss, "Drop it"))) return undefined;
  const path = `${sessionPath(name)}/drop`;
  const outcome = await act(path, { force: false }).catch(async (error) => {
    if (!(error instanceof Refused && error.code === "conflict")) throw error;
    return (await isConfirmed(error.message, "Give that work up")) ? act(path, { force: true }) : undefined;
  });
  if (outcome) forget(`${sessionPath(name)}/`);
  if (outcome && here("session") === name) location.hash = linkTo({ session: next });
  return outcome;
}
