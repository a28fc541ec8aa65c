// What the sandbox enforces. Finding out builds one, so it is not polled.

import { ask } from "./api.js";
import { badge, byId, element, onPress } from "./dom.js";

/** @typedef {{mode: string, backend: string, enforced: string[], not_enforced: string[]}} Status */

/**
 * @param {string} tone
 * @param {string} title
 * @param {string[]} items
 * @returns {HTMLElement}
 */
function column(tone, title, items) {
  const list = element("ul", "", ...items.map((item) => element("li", "", item)));
  return element("div", "", element("h3", tone, title), items.length ? list : element("p", "quiet", "Nothing."));
}

/** @returns {Promise<void>} */
export async function showSandbox() {
  /** @type {Status | Error} */
  const status = await ask("sandbox").catch((error) => error);
  byId("confinement").hidden = false;
  if (status instanceof Error) {
    badge(byId("confinement"), "failed", "sandbox unknown");
    return byId("sandbox").replaceChildren(element("p", "bad", status.message));
  }
  const isConfined = status.backend !== "none";
  badge(byId("confinement"), isConfined ? "canceled" : "failed", `${status.mode} mode · ${isConfined ? status.backend : "no sandbox"}`);
  byId("sandbox").replaceChildren(column("good", "Enforced", status.enforced), column("warn", "Not enforced", status.not_enforced));
}

onPress(byId("check-sandbox"), () => showSandbox().then(() => "Checked just now."));
