// The stored images, and the sessions that stand on each.

import { resource } from "../lib/api.js";
import { byId, element, link, setChildren } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { listing } from "../lib/listing.js";
import { linkTo } from "../lib/place.js";

/** @typedef {{reference: string, id: string, layers: number, bytes: number, time: string, committed: boolean, sessions: {name: string, workspace: ?string}[]}} Image */

let workspace = "";

const images = listing(
  byId("images"),
  { noun: "images", empty: "No image is stored. `stockade image pull REF` fetches one.", statuses: { pulled: "Pulled", committed: "Committed here" } },
  (/** @type {Image} */ { reference }) => reference,
  row,
);
const load = resource(images.problem, (/** @type {Image[] | undefined} */ all) => {
  const { search, status } = images.filter();
  const isWanted = (/** @type {Image} */ { reference, id, committed }) =>
    `${reference} ${id}`.toLowerCase().includes(search.trim().toLowerCase()) && ["", committed ? "committed" : "pulled"].includes(status);
  images.show(all && { rows: all.filter(isWanted) });
});

/**
 * @param {import("../main.js").Overview} overview
 * @returns {void}
 */
export function showImages(overview) {
  workspace = overview.workspace;
  // They belong to all workspaces, so this one's stamps do not cover them.
  load("images", overview.now);
}

/** @returns {{node: HTMLElement, update: (image: Image) => void}} */
function row() {
  const node = element("div", "stack image");
  return {
    node,
    update(image) {
      const { reference, id, layers, bytes, time, committed, sessions } = image;
      const figures = `${id.slice(0, 19)} · ${layers} layer${layers === 1 ? "" : "s"} · ${(bytes / 2 ** 20).toFixed(1)} MiB · ${committed ? "committed" : "pulled"} ${clock(time)}`;
      const users = () => sessions.map(({ name, workspace: own }) => (own === workspace ? link(linkTo({ session: name }), name) : element("span", "quiet", `${name}, of ${own ?? "an unknown workspace"}`)));
      setChildren(node, image, () => [
        element("code", "", reference),
        element("span", "quiet", figures),
        element("div", "actions", sessions.length ? "Used by" : "No session uses it.", ...users()),
      ]);
    },
  };
}
