// Talks to the server, with the console's token.

import { showProblem } from "./dom.js";

const STORED = "stockade-token";
/** A browser opens six connections to a server. The others are for the news, a job's standing and an action. */
const MOST_AT_ONCE = 3;
/** A busy agent changes a stamp far more often than anyone can read. */
const REFETCH_MS = 500;

export class Refused extends Error {
  /**
   * @param {number} status
   * @param {{code?: string, message?: string}} [error]
   */
  constructor(status, { code, message } = {}) {
    super(message ?? `The server answered ${status}. Check this page's address.`);
    this.status = status;
    this.code = code;
  }
}

/**
 * Keeps a token, given alone or in its link, for as long as this tab is open.
 * @param {string} text
 * @returns {void}
 */
export function keepToken(text) {
  sessionStorage.setItem(STORED, text.replace(/^.*#token=|[^!-~]/g, ""));
}

/**
 * A link that is opened in a new tab gets its token from the tabs that have one. Only this very site can ask them.
 * @param {() => void} onToken
 * @returns {void}
 */
export function shareToken(onToken) {
  const tabs = new BroadcastChannel(STORED);
  const send = tabs.postMessage.bind(tabs);
  tabs.addEventListener("message", ({ data: token }) => {
    if (!token && hasToken()) send(sessionStorage.getItem(STORED));
    if (!token || hasToken()) return;
    keepToken(token);
    onToken();
  });
  if (!hasToken()) send("");
}

/** @returns {boolean} */
export function hasToken() {
  return sessionStorage.getItem(STORED) !== null;
}

/**
 * @template Reply
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Reply>}
 */
export async function request(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(STORED)}`, "Content-Type": "application/json" };
  const silence = () => {
    throw new Error(`The server does not answer${options.method ? ", so whether this was done is unknown" : ""}.`);
  };
  const response = await fetch(`api/${path}`, { headers, ...options }).catch(silence);
  if (response.ok) return response.json().catch(silence);
  const reply = await response.json().catch(() => null);
  throw new Refused(response.status, reply?.error);
}

/** @type {Set<Promise<unknown>>} */
const underWay = new Set();

/**
 * @template Reply
 * @param {string} path
 * @returns {Promise<Reply>}
 */
export async function ask(path) {
  while (underWay.size >= MOST_AT_ONCE) await Promise.race(underWay).catch(() => {});
  const reply = request(path, { signal: AbortSignal.timeout(60_000) }).finally(() => underWay.delete(reply));
  underWay.add(reply);
  return /** @type {Promise<Reply>} */ (reply);
}

/**
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<import("./actions.js").Outcome>}
 */
export function act(path, body = {}) {
  return request(path, { method: "POST", body: JSON.stringify(body) });
}

/**
 * Returns a function that has `show` show what is at a path. It fetches that again only if the path or the stamp is
 * new, or the server did not answer. `show` gets nothing while there is nothing that is known to be true.
 * @template Reply
 * @param {HTMLElement} problem Says why a fetch has failed.
 * @param {(reply: Reply | undefined) => void} show
 * @returns {(path: string, stamp: unknown) => void}
 */
export function resource(problem, show) {
  let [wanted, fetched, isBusy] = [{ path: "", stamp: "" }, { path: "", stamp: "" }, false];
  /** @type {Reply | undefined} */
  let known;
  let rest = 0;

  const catchUp = async () => {
    if (isBusy || (wanted.path === fetched.path && (rest || wanted.stamp === fetched.stamp))) return;
    const asked = wanted;
    isBusy = true;
    /** @type {Reply | Error} */
    const reply = await ask(asked.path).catch((error) => error);
    [isBusy, fetched] = [false, asked];
    clearTimeout(rest);
    rest = window.setTimeout(() => ((rest = 0), fetched.path && catchUp()), REFETCH_MS);
    if (asked.path === wanted.path) {
      if (!(reply instanceof Error)) known = reply;
      else if (reply instanceof Refused) known = undefined;
      showProblem(problem, reply instanceof Error ? reply.message : "");
      show(known);
    }
    // The next news brings another try.
    if (reply instanceof Error && !(reply instanceof Refused && reply.status !== 401)) fetched = { path: "", stamp: "" };
    else void catchUp();
  };
  return (path, stamp) => {
    // Another page of the same list can stay until this one has come.
    if (path.split("?")[0] !== wanted.path.split("?")[0]) {
      [known, fetched] = [undefined, { path: "", stamp: "" }];
      showProblem(problem, "");
    }
    wanted = { path, stamp: String(stamp) };
    show(known);
    void catchUp();
  };
}

/**
 * @param {string} id A name, or an id. Unlike the name, that never comes to mean a later session.
 * @returns {string}
 */
export function sessionPath(id) {
  return `sessions/${encodeURIComponent(id)}`;
}

/**
 * @param {number} ms
 * @returns {Promise<void>}
 */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
