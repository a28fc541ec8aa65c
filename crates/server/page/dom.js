// Builds the page from nodes and text, so that nothing an agent wrote is ever parsed as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  made.append(...children);
  return made;
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Leaves equal text alone, so that a selection survives and a screen reader does not repeat it.
 * @param {HTMLElement} node
 * @param {string} text
 * @returns {void}
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * Returns a function that shows items in `parent`, and says whether any came or went. An item keeps its node,
 * and with that its focus and what was typed into it.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => {node: HTMLElement, update?: (item: Item) => void}} create
 * @returns {(items: Item[]) => boolean}
 */
export function keyedList(parent, keyOf, create) {
  /** @type {Map<string, ReturnType<typeof create>>} */
  let rows = new Map();
  return (items) => {
    const [earlier, focused] = [rows, document.activeElement];
    rows = new Map(items.map((item) => [keyOf(item), earlier.get(keyOf(item)) ?? create(item)]));
    for (const [key, { node }] of earlier) if (!rows.has(key)) node.remove();
    [...rows.values()].forEach(({ node }, index) => {
      if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
    });
    // Moving a node takes its focus.
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus();
    for (const item of items) rows.get(keyOf(item))?.update?.(item);
    return [...rows.keys()].join() !== [...earlier.keys()].join();
  };
}

/** @type {Record<string, string | undefined>} */
const TONES = { running: "busy", submitted: "busy", completed: "good", canceled: "quiet", skipped: "quiet", unknown: "warn", interrupted: "warn" };

/**
 * @param {string} status
 * @returns {string}
 */
export function toneOf(status) {
  return TONES[status] ?? "bad";
}

/**
 * @param {HTMLElement} node
 * @param {string} status
 * @param {string} [text]
 * @returns {HTMLElement}
 */
export function badge(node, status, text = status.replace("_", " ")) {
  node.className = `badge ${toneOf(status)}`;
  setText(node, text);
  return node;
}

/**
 * @param {number} ms
 * @returns {string}
 */
export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s` : `${Math.floor(ms / 60_000)} min`;
}

/**
 * @param {string | number} time
 * @returns {string}
 */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}

let noticeTimer = 0;

/**
 * @param {string} text
 * @returns {void}
 */
export function notify(text) {
  byId("notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = window.setTimeout(() => byId("notice").replaceChildren(), 3000 + text.length * 60);
}

/**
 * Runs `action` on a click, one at a time, and shows what it returns or why it failed.
 * @param {HTMLElement} button
 * @param {() => Promise<string | void>} action
 * @returns {HTMLElement}
 */
export function onPress(button, action) {
  button.addEventListener("click", async () => {
    if (button.ariaDisabled === "true") return;
    // Unlike `disabled`, this keeps the keyboard's place.
    button.ariaDisabled = "true";
    const outcome = await action().catch((/** @type {Error} */ error) => error.message);
    button.ariaDisabled = null;
    if (outcome) notify(outcome);
    dispatchEvent(new Event("refresh"));
  });
  return button;
}
