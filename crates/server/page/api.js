// Talks to the server, with the console's token.

const STORED = "stockade-token";

export class Refused extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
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

/** @returns {boolean} */
export function hasToken() {
  return sessionStorage.getItem(STORED) !== null;
}

/**
 * With a body it is an action.
 * @template Reply
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<Reply>}
 */
export async function ask(path, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(STORED)}`, "Content-Type": "application/json" };
  const action = body === undefined ? { signal: AbortSignal.timeout(30_000) } : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, { headers, ...action }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response.json();
  const reply = await response.json().catch(() => null);
  throw new Refused(response.status, reply?.error?.message ?? `The server answered ${response.status}.`);
}

/**
 * @param {number} ms
 * @returns {Promise<void>}
 */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
