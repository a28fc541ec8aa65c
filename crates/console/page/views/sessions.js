// The workspace's sessions, each fork under its parent, and the one that is chosen.

import { badge, byId, element, setChildren, setText, showLink, showProblem } from "../lib/dom.js";
import { listing } from "../lib/listing.js";
import { here, linkTo, note } from "../lib/place.js";
import { showChanges } from "./changes.js";
import { showForks } from "./compare.js";
import { leaveJob, showJobs } from "./jobs.js";
import { sessionActions, targetOf } from "./session-actions.js";

/**
 * @typedef {object} Session
 * @property {string} name
 * @property {string} id
 * @property {?string} parent
 * @property {?string} image
 * @property {number} live
 * @property {?number} active
 * @property {?{id: number, command: string, status: string}} latest
 * @property {string} jobs A stamp, as is `changes`.
 * @property {string} changes
 * @property {?string} problem
 */
/** @typedef {Session & {depth: number}} Placed */
/** @typedef {import("../main.js").Overview} Overview */

const PAGE_ROWS = 50;
const MAX_INDENT = 6;

/** @type {Record<string, (session: Session, overview: Overview) => void>} */
const TABS = { jobs: showJobs, changes: showChanges, forks: showForks };
/** @type {Record<string, (session: Session) => unknown>} */
const KINDS = { running: ({ live }) => live, forks: ({ parent }) => parent, images: ({ image }) => image };

const sessions = listing(
  byId("sessions"),
  { noun: "sessions", prefix: "session-", empty: "There are none.", statuses: { running: "With live jobs", forks: "Forks", images: "In an image" } },
  (/** @type {Placed} */ { name }) => name,
  row,
);
const actions = sessionActions();
byId("session-head").append(actions.node);
let wasAway = true;

/**
 * @param {Overview} overview
 * @returns {void}
 */
export function showSessions(overview) {
  // Until one has jobs or is picked, so that the first agent to arrive is shown.
  const busiest = overview.sessions.reduce((one, other) => ((other.active ?? 0) > (one?.active ?? 0) ? other : one), overview.sessions[0]);
  if (!here("session") && busiest?.latest) note({ session: busiest.name });
  const name = here("session") || busiest?.name;

  const { search, status, from } = sessions.filter();
  const isFound = (/** @type {Session} */ each) => `${each.name} ${each.image ?? ""}`.toLowerCase().includes(search.trim().toLowerCase());
  const wanted = inFamilies(overview.sessions).filter((each) => isFound(each) && (!Object.hasOwn(KINDS, status) || KINDS[status](each)));
  const start = Math.max(0, wanted.findIndex((each) => each.name === from));
  sessions.show({ rows: wanted.slice(start, start + PAGE_ROWS), next: wanted[start + PAGE_ROWS]?.name }, name);

  const session = overview.sessions.find((each) => each.name === name);
  setText(byId("session-title"), `Session ${name}`);
  showProblem(byId("session-problem"), session ? (session.problem ?? "") : "There is no such session. It may have been dropped.");
  byId("session-body").hidden = !session;
  setText(byId("session-facts"), session ? factsOf(session) : "");
  showLink(byId("siblings"), Boolean(session?.parent) && session && linkToSession(targetOf(session, overview)?.name ?? "", "forks"));
  if (session) showSession(session, overview);
  else leaveJob();
  // A link from elsewhere, or a reload, must not end above a pile of requests.
  if (wasAway && !here("approval") && (here("job") || here("change"))) byId("session-title").scrollIntoView();
  wasAway = false;
}

/** @returns {void} */
export function leaveSessions() {
  wasAway = true;
  leaveJob();
}

/**
 * @param {Session} session
 * @returns {string}
 */
function factsOf({ parent, image }) {
  return `${parent ? `A fork of ${parent}` : "On the workspace's own files"}${image ? `, in the image ${image}` : ""}`;
}

/**
 * @param {Session} session
 * @param {Overview} overview
 * @returns {void}
 */
function showSession(session, overview) {
  const { name } = session;
  showLink(byId("session-sandbox"), linkTo({ view: "sandbox", session: name }));
  actions.show(session, overview);
  const chosen = Object.hasOwn(TABS, here("tab")) ? here("tab") : "jobs";
  for (const tab of Object.keys(TABS)) {
    showLink(byId(`${tab}-tab`), linkToSession(name, tab));
    byId(`${tab}-tab`).ariaCurrent = tab === chosen ? "true" : null;
    byId(`${tab}-panel`).hidden = tab !== chosen;
  }
  const forks = overview.sessions.filter((each) => each.parent && targetOf(each, overview)?.name === name).length;
  setText(byId("forks-tab"), forks ? `Forks (${forks})` : "Forks");
  if (chosen !== "jobs") leaveJob();
  TABS[chosen](session, overview);
}

/**
 * The list of sessions stays as it is.
 * @param {string} session
 * @param {string} tab
 * @returns {string}
 */
function linkToSession(session, tab) {
  const kept = ["search", "status", "from"].map((field) => [`session-${field}`, here(`session-${field}`)]);
  return linkTo({ session, tab, ...Object.fromEntries(kept) });
}

/**
 * @param {Session[]} all
 * @returns {Placed[]}
 */
function inFamilies(all) {
  const names = new Set(all.map(({ name }) => name));
  const children = Map.groupBy(all, ({ parent }) => (parent && names.has(parent) ? parent : ""));
  /** @type {Map<string, Placed>} */
  const placed = new Map();
  // A name can be used again, so parents can form a ring, which no root leads to.
  const pending = [...(children.get("") ?? []), ...all].toReversed().map((session) => ({ ...session, depth: 0 }));
  for (let next; (next = pending.pop()); ) {
    if (placed.has(next.name)) continue;
    const depth = next.depth + 1;
    placed.set(next.name, next);
    pending.push(...(children.get(next.name) ?? []).toReversed().map((session) => ({ ...session, depth })));
  }
  return [...placed.values()];
}

/** @returns {{node: HTMLElement, update: (session: Placed) => void}} */
function row() {
  const node = element("a", "session");
  return {
    node,
    update({ name, parent, image, live, latest, problem, depth }) {
      node.href = linkToSession(name, here("tab"));
      node.style.setProperty("--depth", String(Math.min(depth, MAX_INDENT)));
      setChildren(node, [name, parent, image, live, latest, problem], () => {
        const status = problem ? "unknown" : live ? "running" : latest?.status;
        const mark = status && status !== "completed" ? badge(element("span", ""), status, live ? `${live} running` : undefined) : "";
        const kind = [parent && "fork", image].filter(Boolean).join(" · ");
        return [element("span", "row", element("b", "clip", name), mark), kind && element("span", "clip figure", kind), element("code", "clip quiet", latest?.command ?? "")];
      });
    },
  };
}
