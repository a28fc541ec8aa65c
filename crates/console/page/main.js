// Signs in, waits for news, and draws the view that the address names.

import { forgetOthers, showNotice } from "./lib/actions.js";
import { Refused, hasToken, keepToken, pause, request, shareToken } from "./lib/api.js";
import { badge, byId, setText, showProblem } from "./lib/dom.js";
import { clock } from "./lib/format.js";
import { here, query } from "./lib/place.js";
import { showApprovals } from "./views/approvals.js";
import { showImages } from "./views/images.js";
import { showRuns } from "./views/runs.js";
import { showConfinement, showSandbox } from "./views/sandbox.js";
import { leaveSessions, showSessions } from "./views/sessions.js";

/**
 * @typedef {object} Overview
 * @property {string} stamp
 * @property {number} now By the server's clock.
 * @property {string} server
 * @property {string} workspace
 * @property {string} own_session
 * @property {string} policy
 * @property {string} saved
 * @property {string} runs
 * @property {?import("./views/approvals.js").Approval[]} approvals
 * @property {import("./views/sessions.js").Session[]} sessions
 * @property {string[]} problems
 */

/** The server answers every two seconds, even if it has no news. */
const PATIENCE_MS = 5000;
const BETWEEN_NEWS_MS = 100;
const RETRY_MS = 1000;

/** @type {Record<string, (overview: Overview) => void>} */
const VIEWS = { sessions: showSessions, runs: showRuns, images: showImages, sandbox: showSandbox };

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const tokenField = /** @type {HTMLInputElement} */ (byId("token"));
/** @type {Overview | undefined} */
let overview;
/** Why the overview may be out of date. */
let outage = "";
let following = new AbortController();

/** @returns {void} */
function draw() {
  if (main.hidden) return;
  const chosen = Object.hasOwn(VIEWS, here("view")) ? here("view") : "sessions";
  const since = overview ? ` What is shown is as of ${clock(overview.now)}, and may be out of date.` : "";
  showProblem(byId("problems"), outage ? outage + since : (overview?.problems.join("\n") ?? ""));
  badge(byId("connection"), outage ? "failed" : "completed", outage ? "not live" : "live");
  for (const name of Object.keys(VIEWS)) {
    byId(`${name}-view`).hidden = name !== chosen || !overview;
    byId(`${name}-link`).ariaCurrent = name === chosen ? "page" : null;
  }
  // So that it leads back to where the person was.
  byId(`${chosen}-link`).setAttribute("href", location.hash || "#");
  showNotice();
  if (!overview) return;
  setText(byId("workspace"), overview.workspace);
  showApprovals(overview, !outage);
  showConfinement(overview, !outage);
  if (chosen !== "sessions") leaveSessions();
  VIEWS[chosen]?.(overview);
}

/** @returns {void} */
function askForToken() {
  main.hidden = true;
  byId("sign-in").hidden = false;
  leaveSessions();
  badge(byId("connection"), "canceled", "signed out");
  const problem = "That is not this console's token. The agent's token does not open it, and a restart makes a new one.";
  setText(byId("sign-in-problem"), hasToken() ? problem : "");
  tokenField.focus();
}

/**
 * Goes on until the token is refused, or this is called again.
 * @returns {Promise<void>}
 */
async function followNews() {
  following.abort();
  const { signal } = (following = new AbortController());
  for (let stamp = ""; hasToken() && !signal.aborted; ) {
    const options = { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) };
    /** @type {Overview | Error} */
    const reply = await request(`overview?${query({ stamp })}`, options).catch((error) => error);
    if (signal.aborted) return;
    if (reply instanceof Refused && reply.status === 401) break;
    if (reply instanceof Error) outage = reply.message;
    // Another server may have another workspace, in which the same numbers mean other things.
    else if (overview && overview.server !== reply.server) return location.reload();
    else [overview, outage] = [reply, ""];
    if (overview) forgetOthers(overview.server);
    [main.hidden, byId("sign-in").hidden] = [false, true];
    draw();
    // All tabs share the browser's six connections, so one that is hidden keeps none waiting.
    const waits = !outage && !document.hidden;
    stamp = waits && overview ? overview.stamp : "";
    await pause(waits ? BETWEEN_NEWS_MS : RETRY_MS);
  }
  if (!signal.aborted) askForToken();
}

/** @returns {boolean} */
function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return false;
  keepToken(location.hash);
  history.replaceState(null, "", location.pathname);
  return true;
}

byId("sign-in-form").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(tokenField.value);
  tokenField.value = "";
  void followNews();
});
addEventListener("hashchange", () => (takeTokenFromAddress() ? followNews() : draw()));
addEventListener("redraw", draw);
document.addEventListener("visibilitychange", () => document.hidden || main.hidden || followNews());

takeTokenFromAddress();
shareToken(followNews);
await followNews();
