// One file's part of a patch.

import { element } from "../lib/dom.js";

/**
 * @param {string} patch
 * @returns {string} The file's path, or both paths if it was renamed.
 */
export function titleOf(patch) {
  const paths = patch.slice("diff --git ".length, patch.indexOf("\n"));
  const [, from, to] = /^rename from (.*)\nrename to (.*)$/m.exec(patch) ?? [];
  return from ? `${from} → ${to}` : paths.replace(/^("?)a\/(.*) "?b\/\2$/, "$1$2");
}

/**
 * @param {string} patch
 * @returns {HTMLElement}
 */
export function painted(patch) {
  const node = element("pre", "diff");
  let isHeader = true;
  for (const line of patch.replace(/\n$/, "").split("\n")) {
    isHeader = line.startsWith("diff ") || (isHeader && !line.startsWith("@@"));
    const tone = isHeader ? "quiet" : { "+": "good", "-": "bad", "@": "busy" }[line.charAt(0)];
    // The title says as much.
    if (!(isHeader && /^(diff|---|\+\+\+|index) /.test(line))) node.append(element("span", tone ?? "", line));
  }
  return node;
}
