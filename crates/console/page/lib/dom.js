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
 * @param {string} href
 * @param {string} text
 * @returns {HTMLAnchorElement}
 */
export function link(href, text) {
  return Object.assign(element("a", "", text), { href });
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

/** @type {WeakMap<HTMLElement, string>} */
const drawn = new WeakMap();

/**
 * The same for nodes. They are made again only if what they are made from has changed.
 * @param {HTMLElement} node
 * @param {unknown} source
 * @param {() => (Node | string)[]} make
 * @returns {void}
 */
export function setChildren(node, source, make) {
  const json = JSON.stringify([source]);
  if (drawn.get(node) !== json) node.replaceChildren(...make());
  drawn.set(node, json);
}

/**
 * @param {HTMLElement} node
 * @param {string} text With none, the node is hidden.
 * @returns {void}
 */
export function showProblem(node, text) {
  setText(node, text);
  node.hidden = !text;
}

/**
 * @param {HTMLElement} node
 * @param {string | false | undefined} href With none, the link is hidden.
 * @returns {void}
 */
export function showLink(node, href) {
  node.hidden = !href;
  if (href) node.setAttribute("href", href);
}

/**
 * Returns a function that shows items in `parent`. An item keeps its node, and with that its focus and what was typed
 * into it.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => {node: HTMLElement, update?: (item: Item) => void}} create
 * @returns {(items: Item[]) => void}
 */
export function keyedList(parent, keyOf, create) {
  /** @type {Map<string, ReturnType<typeof create>>} */
  let rows = new Map();
  return (items) => {
    const [earlier, focused] = [rows, document.activeElement];
    rows = new Map(items.map((item) => [keyOf(item), earlier.get(keyOf(item)) ?? create(item)]));
    for (const [key, { node }] of earlier) if (!rows.has(key)) node.remove();
    let next = parent.firstElementChild;
    for (const { node } of rows.values()) {
      if (node === next) next = node.nextElementSibling;
      else parent.insertBefore(node, next);
    }
    // Moving a node takes its focus.
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
    for (const item of items) rows.get(keyOf(item))?.update?.(item);
  };
}

/**
 * Not for the Enter that confirms what an input method has composed. Safari marks that one only by its code.
 * @param {HTMLElement} field
 * @param {(event: KeyboardEvent) => void} action
 * @returns {void}
 */
export function onEnter(field, action) {
  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing && event.keyCode !== 229) action(event);
  });
}

/** @type {Record<string, string | undefined>} */
const TONES = {
  running: "busy",
  submitted: "busy",
  completed: "good",
  canceled: "quiet",
  skipped: "quiet",
  undone: "quiet",
  unknown: "warn",
  interrupted: "warn",
  partly_undone: "warn",
};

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
