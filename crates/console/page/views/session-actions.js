// Merging a fork, and dropping a session.

import { PAGE, isConfirmed, onPress, showOutcome } from "../lib/actions.js";
import { Refused, act, sessionPath } from "../lib/api.js";
import { byId, element, link, setText, showLink } from "../lib/dom.js";
import { here, linkTo } from "../lib/place.js";

/** @typedef {import("./sessions.js").Session} Session */
/** @typedef {import("../main.js").Overview} Overview */

/** @type {WeakMap<Overview, Map<string, Session>>} */
const byName = new WeakMap();

/**
 * The session that a fork is merged into: its parent, unless that has been dropped.
 * @param {Session} fork
 * @param {Overview} overview
 * @returns {Session | undefined}
 */
export function targetOf({ parent }, overview) {
  const all = byName.get(overview) ?? new Map(overview.sessions.map((each) => [each.name, each]));
  byName.set(overview, all);
  return all.get(parent ?? "") ?? all.get("default") ?? all.get(overview.own_session);
}

/** @returns {{node: HTMLElement, show: (session: Session, overview: Overview, expectsConflicts?: boolean) => void}} */
export function sessionActions() {
  let [own, into] = [{ id: "", name: "" }, { id: "", name: "" }];
  const subject = () => `${sessionPath(own.id)}/merge`;
  const [merge, ...preferring] = [undefined, "fork", "target"].map((prefer) =>
    onPress(element("button", prefer ? "" : "primary"), subject, () => act(subject(), { into: into.id, prefer })),
  );
  const drop = onPress(element("button", "danger"), () => PAGE, () => dropSession(own, into.name));
  const [outcome, review] = [Object.assign(element("p", ""), { role: "status" }), link("#", "Review or undo the merge")];
  return {
    node: element("div", "stack", element("div", "actions", merge, ...preferring, review, drop), outcome),
    show(session, overview, expectsConflicts) {
      [own, into] = [session, targetOf(session, overview) ?? session];
      const merged = showOutcome(outcome, subject());
      const hasConflicts = expectsConflicts ?? merged?.has_conflicts;
      showLink(review, Boolean(merged?.change_id) && linkTo({ session: into.name, tab: "changes", change: merged?.change_id }));
      merge.hidden = !session.parent || expectsConflicts === true;
      setText(merge, `Merge ${own.name} into ${into.name}`);
      preferring.forEach((button, index) => {
        button.hidden = !hasConflicts;
        setText(button, `Merge, taking ${(index ? into : own).name}'s whole file at each conflict`);
      });
      setText(drop, `Drop ${own.name}`);
    },
  };
}

/**
 * @param {{id: string, name: string}} session
 * @param {string} next The session to show afterwards.
 * @returns {Promise<import("../lib/actions.js").Outcome | undefined>}
 */
async function dropSession({ id, name }, next) {
  const loss = `Drop ${name}? Its jobs are stopped. Their output, its history for undo, its private copy of your home folder and what it has installed in an image are deleted for good. The workspace's own files stay as they are.`;
  if (!(await isConfirmed(loss, "Drop it"))) return undefined;
  const path = `${sessionPath(id)}/drop`;
  const outcome = await act(path, { force: false }).catch(async (error) => {
    if (!(error instanceof Refused && error.code === "conflict")) throw error;
    return (await isConfirmed(error.message, "Give that work up")) ? act(path, { force: true }) : undefined;
  });
  if (outcome && here("session") === name) location.hash = linkTo({ session: next });
  if (outcome) byId("session-title").focus({ preventScroll: true });
  return outcome;
}
