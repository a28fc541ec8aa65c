// Where the person is. All of it is in the address, so a reload, a bookmark and the back button keep it.

/** @typedef {Record<string, string | number | null | undefined>} Fields One with no value is left out. */

/**
 * @param {string} name
 * @returns {string} Empty if the address lacks it.
 */
export function here(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
}

/**
 * @param {Fields} fields
 * @returns {string}
 */
export function query(fields) {
  const given = Object.entries(fields).filter(([, value]) => (value ?? "") !== "");
  return String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
}

/**
 * @param {Fields} fields
 * @returns {string}
 */
export function linkTo(fields) {
  return `#${query(fields)}`;
}

/**
 * To the present place, but for these fields.
 * @param {Fields} fields
 * @returns {string}
 */
export function linkWith(fields) {
  return linkTo({ ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...fields });
}

/**
 * Notes a choice that is not worth a step in the browser's history.
 * @param {Fields} fields
 * @returns {void}
 */
export function note(fields) {
  if (linkWith(fields) === linkWith({})) return;
  history.replaceState(null, "", linkWith(fields));
  redraw();
}

/** @returns {void} */
export function redraw() {
  queueMicrotask(() => dispatchEvent(new Event("redraw")));
}
