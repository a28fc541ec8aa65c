// Signs in, and keeps the page up to date.

import { Refused, ask, hasToken, keepToken, pause } from "./api.js";
import { showApprovals } from "./approvals.js";
import { showChanges } from "./changes.js";
import { badge, byId, element, keyedList, setText } from "./dom.js";
import { showJobs } from "./jobs.js";
import { showRuns } from "./runs.js";
import { showSandbox } from "./sandbox.js";

/**
 * @typedef {{name: string, live: number}} Session
 * @typedef {object} Overview
 * @property {string} server
 * @property {string} policy
 * @property {string} workspace
 * @property {number} now
 * @property {import("./approvals.js").Approval[]} approvals
 * @property {Session[]} sessions
 * @property {string} session
 * @property {import("./jobs.js").Job[]} jobs
 * @property {import("./changes.js").Change[]} changes
 * @property {import("./runs.js").Run[]} runs
 * @property {string[]} problems
 */

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const tokenField = /** @type {HTMLInputElement} */ (byId("token"));
/** Empty until a session has jobs or is picked, so that the first agent to arrive is shown. */
let session = "";
let latestRequest = 0;
/** @type {Overview | undefined} */
let shown;

const showSessions = keyedList(
  byId("sessions"),
  (/** @type {Session & {isChosen: boolean}} */ { name }) => name,
  ({ name }) => {
    const node = element("button", "");
    node.addEventListener("click", () => {
      session = name;
      void refresh();
    });
    return {
      node,
      update({ live, isChosen }) {
        setText(node, live ? `${name} · ${live} running` : name);
        node.ariaPressed = String(isChosen);
      },
    };
  },
);

/**
 * @param {Overview} overview
 * @returns {void}
 */
function show(overview) {
  // Another server may have another workspace, in which the same numbers mean other things.
  if (shown && shown.server !== overview.server) return location.reload();
  if (shown?.policy !== overview.policy) void showSandbox();
  shown = overview;
  if (overview.jobs.length > 0) session = overview.session;
  showMain({ isStale: false });
  byId("sign-in").hidden = true;
  badge(byId("connection"), "completed", "live");
  setText(byId("workspace"), overview.workspace);
  showProblems([...new Set(overview.problems)].join("\n"));
  showApprovals(overview.approvals);
  showSessions(overview.sessions.map((each) => ({ ...each, isChosen: each.name === overview.session })));
  showJobs(overview.session, overview.jobs);
  showChanges(overview.session, overview.changes);
  showRuns(overview.runs, overview.now);
}

/**
 * @param {string} text
 * @returns {void}
 */
function showProblems(text) {
  setText(byId("problems"), text);
  byId("problems").hidden = !text;
}

/**
 * @param {{isStale: boolean}} state
 * @returns {void}
 */
function showMain({ isStale }) {
  main.hidden = false;
  for (const section of main.querySelectorAll("section")) section.inert = isStale;
}

/** @returns {void} */
function askForToken() {
  main.hidden = true;
  byId("sign-in").hidden = false;
  badge(byId("connection"), "canceled", "signed out");
  const problem = "That is not this console's token. The agent's token does not open it, and a restart makes a new one.";
  setText(byId("sign-in-problem"), hasToken() ? problem : "");
  tokenField.focus();
}

/** @returns {Promise<void>} */
async function refresh() {
  const request = ++latestRequest;
  /** @type {Overview | Error} */
  const reply = await ask(session ? `overview?session=${session}` : "overview").catch((error) => error);
  if (request !== latestRequest) return;
  if (!(reply instanceof Error)) return show(reply);
  if (reply instanceof Refused && reply.status === 401) return askForToken();
  showMain({ isStale: true });
  badge(byId("connection"), "failed", "not live");
  showProblems(`${reply.message} What is shown may be out of date.`);
}

/** @returns {Promise<void>} */
async function signIn() {
  if (location.hash.startsWith("#token=")) {
    keepToken(location.hash);
    history.replaceState(null, "", location.pathname);
  }
  return hasToken() ? refresh() : askForToken();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(tokenField.value);
  tokenField.value = "";
  void refresh();
});
addEventListener("hashchange", signIn);
addEventListener("refresh", refresh);

await signIn();
for (;;) {
  await pause(1000);
  if (byId("sign-in").hidden) await refresh();
}
