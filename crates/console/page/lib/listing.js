// A list that can be searched, filtered and paged, and from which one row is chosen.

import { element, keyedList, link, setText, showLink, showProblem } from "./dom.js";
import { here, linkWith, note, query } from "./place.js";

/**
 * @template Row
 * @typedef {{rows: Row[], next?: string | number | null, notes?: string[]}} Page
 */

/**
 * @template Row
 * @typedef {object} Listing
 * @property {HTMLElement} problem
 * @property {() => {search: string, status: string, from: string}} filter
 * @property {(path: string) => string} pathFor
 * @property {(page: Page<Row> | undefined, chosen?: string) => void} show `chosen` is a row's key.
 */

/**
 * Fills `root`. Its fields in the address start with `prefix`.
 * @template Row
 * @param {HTMLElement} root
 * @param {{noun: string, prefix?: string, empty: string, statuses: Record<string, string>}} words
 * @param {(row: Row) => string} keyOf
 * @param {(row: Row) => {node: HTMLElement, update?: (row: Row) => void}} create
 * @returns {Listing<Row>}
 */
export function listing(root, { noun, prefix = "", empty, statuses }, keyOf, create) {
  const search = Object.assign(element("input", ""), { type: "search", placeholder: `Search ${noun}`, ariaLabel: `Search ${noun}` });
  const options = Object.entries({ "": "All", ...statuses }).map(([value, label]) => new Option(label, value));
  const status = Object.assign(element("select", "", ...options), { ariaLabel: `Filter ${noun}` });
  const [first, next] = [link("#", `First ${noun}`), link("#", `More ${noun}`)];
  const list = Object.assign(element("div", "rows"), { role: "group", ariaLabel: noun });
  const [none, notes] = [element("p", "none"), element("p", "warn")];
  const problem = Object.assign(element("p", "bad"), { role: "alert", hidden: true });
  root.append(element("div", "toolbar", search, status, first, next), problem, notes, list, none);

  const narrow = () => note({ [`${prefix}search`]: search.value, [`${prefix}status`]: status.value, [`${prefix}from`]: null });
  search.addEventListener("input", narrow);
  status.addEventListener("change", narrow);
  list.addEventListener("keydown", moveByArrows);

  const filter = () => ({ search: here(`${prefix}search`), status: here(`${prefix}status`), from: here(`${prefix}from`) });
  const showRows = keyedList(list, keyOf, create);
  let shownFilter = "";
  return {
    problem,
    filter,
    pathFor: (path) => `${path}?${query(filter())}`,
    show(page, chosen) {
      const wanted = filter();
      if (search.value !== wanted.search) search.value = wanted.search;
      if (status.value !== wanted.status) status.value = wanted.status;
      if (shownFilter !== (shownFilter = query(wanted))) list.scrollTop = 0;
      showRows(page?.rows ?? []);
      markChosen(list, page?.rows.findIndex((row) => keyOf(row) === chosen) ?? -1);
      showLink(first, wanted.from && linkWith({ [`${prefix}from`]: null }));
      showLink(next, (page?.next ?? null) !== null && linkWith({ [`${prefix}from`]: page?.next }));
      showProblem(notes, page?.notes?.join("\n") ?? "");
      none.hidden = page?.rows.length !== 0;
      setText(none, query(wanted) ? `No ${noun} match.` : empty);
    },
  };
}

/**
 * A list of links is one stop for Tab, and the arrows move within it.
 * @param {HTMLElement} list
 * @param {number} chosen
 * @returns {void}
 */
function markChosen(list, chosen) {
  [...list.children].forEach((row, index) => {
    if (!(row instanceof HTMLAnchorElement)) return;
    if (index === chosen && !row.ariaCurrent) scrollWithin(list, row);
    row.ariaCurrent = index === chosen ? "true" : null;
    row.tabIndex = index === Math.max(chosen, 0) ? 0 : -1;
  });
}

/**
 * Unlike `scrollIntoView`, this leaves the page where it is.
 * @param {HTMLElement} list
 * @param {HTMLElement} row
 * @returns {void}
 */
function scrollWithin(list, row) {
  list.scrollTop = Math.min(row.offsetTop, Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight));
}

/**
 * @param {KeyboardEvent} event
 * @returns {void}
 */
function moveByArrows(event) {
  const focused = document.activeElement;
  const next = { ArrowDown: focused?.nextElementSibling, ArrowUp: focused?.previousElementSibling }[event.key];
  if (!(next instanceof HTMLAnchorElement)) return;
  event.preventDefault();
  next.focus();
  next.click();
}
