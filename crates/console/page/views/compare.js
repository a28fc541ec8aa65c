// A session's forks, side by side: a column for each, and a row for each file.

import { resource, sessionPath } from "../lib/api.js";
import { badge, byId, element, keyedList, link, setChildren, setText, showProblem } from "../lib/dom.js";
import { here, linkTo, note, query, redraw } from "../lib/place.js";
import { painted, titleOf } from "./diff.js";
import { sessionActions, targetOf } from "./session-actions.js";

/** @typedef {import("./sessions.js").Session} Session */
/** @typedef {import("../main.js").Overview} Overview */
/** @typedef {import("./changes.js").Diff} Diff */

/** The address needs a value for it, since with none the first two are compared. No session has this name. */
const NONE = ".";
/** No stamp tells of what a person edits by hand, which can make a conflict. */
const RECHECK_MS = 10_000;

/** @type {string[]} */
let compared = [];
/** @type {Map<string, Diff | undefined>} */
const diffs = new Map();

const showChoices = keyedList(byId("fork-choices"), (/** @type {Session} */ { name }) => name, choice);
const showColumns = keyedList(byId("fork-columns"), (/** @type {{fork: Session, target: Session, overview: Overview}} */ { fork }) => fork.id, column);
const showFiles = keyedList(byId("fork-files"), (/** @type {[string, (string | undefined)[]]} */ [title]) => title, fileRow);

/**
 * @param {Session} target
 * @param {Overview} overview
 * @returns {void}
 */
export function showForks(target, overview) {
  const forks = overview.sessions.filter((each) => each.parent && targetOf(each, overview) === target);
  const named = here("forks").split(",");
  const chosen = here("forks") ? forks.filter(({ name }) => named.includes(name)) : forks.slice(0, 2);
  compared = chosen.map(({ name }) => name);
  for (const name of diffs.keys()) if (!compared.includes(name)) diffs.delete(name);
  byId("no-forks").hidden = forks.length > 0;
  byId("fork-chooser").hidden = forks.length === 0;
  byId("comparison").hidden = chosen.length === 0;
  byId("comparison").style.setProperty("--columns", String(chosen.length));
  showChoices(forks);
  showColumns(chosen.map((fork) => ({ fork, target, overview })));

  const patches = compared.map((name) => new Map(diffs.get(name)?.files.map((patch) => [titleOf(patch), patch])));
  const titles = [...new Set(patches.flatMap((each) => [...each.keys()]))].toSorted();
  showFiles(titles.map((title) => [title, patches.map((each) => each.get(title))]));
}

/**
 * @param {Session} fork
 * @returns {{node: HTMLElement, update: () => void}}
 */
function choice({ name }) {
  const box = Object.assign(element("input", ""), { type: "checkbox" });
  box.addEventListener("change", () => note({ forks: (box.checked ? [...compared, name] : compared.filter((other) => other !== name)).join() || NONE }));
  return { node: element("label", "row", box, name), update: () => void (box.checked = compared.includes(name)) };
}

/**
 * @param {{fork: Session}} first
 * @returns {{node: HTMLElement, update: (item: {fork: Session, target: Session, overview: Overview}) => void}}
 */
function column({ fork: { id, name } }) {
  const [job, verdict, notes, actions] = [element("div", "row"), element("p", ""), element("p", "warn"), sessionActions()];
  const [mark, checkProblem, diffProblem] = [element("span", ""), element("p", "bad"), element("p", "bad")];
  /** @type {boolean | undefined} */
  let hasConflicts;
  const check = resource(checkProblem, (/** @type {import("../lib/actions.js").Outcome | undefined} */ outcome) => {
    setText(verdict, outcome?.text ?? "");
    mark.hidden = !outcome;
    if (outcome?.has_conflicts) badge(mark, "failed", "conflicts");
    else badge(mark, outcome?.has_work ? "completed" : "skipped", outcome?.has_work ? "can be merged" : "nothing to merge");
    if (hasConflicts !== (hasConflicts = outcome?.has_conflicts)) redraw();
  });
  const load = resource(diffProblem, (/** @type {Diff | undefined} */ diff) => {
    showProblem(notes, [...(diff?.notes ?? []), ...(diff?.has_more ? ["It has changed more files than are shown here. Its Changes have them all."] : [])].join("\n"));
    if (diffs.get(name) !== diff && compared.includes(name)) redraw();
    diffs.set(name, diff);
  });
  const title = element("h3", "row", link(linkTo({ session: name, tab: "changes" }), name), mark);
  return {
    node: element("div", "stack", title, job, verdict, checkProblem, notes, diffProblem, actions.node),
    update({ fork, target, overview }) {
      const { latest } = fork;
      setChildren(job, latest, () =>
        latest ? [badge(element("span", ""), latest.status), element("code", "clip", link(linkTo({ session: name, job: latest.id }), latest.command))] : [],
      );
      actions.show(fork, overview, hasConflicts);
      check(`${sessionPath(id)}/merge?${query({ into: target.id })}`, [fork.changes, target.changes, overview.policy, Math.floor(overview.now / RECHECK_MS)]);
      load(`${sessionPath(id)}/changes/1..`, [fork.live ? overview.now : fork.changes, overview.policy]);
    },
  };
}

/** @returns {{node: HTMLElement, update: (file: [string, (string | undefined)[]]) => void}} */
function fileRow() {
  const node = element("div", "file");
  return {
    node,
    update([title, patches]) {
      const isSame = patches.length > 1 && patches.every((patch) => patch === patches[0]);
      const absent = compared.map((name) => (diffs.get(name)?.has_more === false ? `No change is recorded in ${name}.` : `Not shown for ${name}.`));
      setChildren(node, [patches, absent], () => [
        element("h4", "row", element("code", "", title), isSame ? element("span", "badge quiet", "the same in each") : ""),
        element("div", "columns", ...patches.map((patch, index) => (patch ? painted(patch) : element("p", "none", absent[index])))),
      ]);
    },
  };
}
