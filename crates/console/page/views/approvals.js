// The requests that wait for a person.

import { PAGE, pressing } from "../lib/actions.js";
import { act } from "../lib/api.js";
import { byId, element, keyedList, onEnter, setChildren, setText, showLink, showProblem } from "../lib/dom.js";
import { clock, duration } from "../lib/format.js";
import { here, linkTo, note } from "../lib/place.js";

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} session
 * @property {[string, string][]} fields The first is the command.
 * @property {number} asked
 * @property {number} expires
 * @property {string[]} alarms
 * @property {?string} grants
 * @property {{Ok?: string, Err?: string}} rule
 */

/** A click that comes this soon after its card has moved was aimed at another one. */
const SETTLE_MS = 600;

const list = byId("approvals");
const show = keyedList(list, (/** @type {Approval & {now: number}} */ { id }) => id, card);
/** @type {WeakMap<Element, number>} */
const settling = new WeakMap();
/** The card that the address named when this was last drawn. */
let visited = "";

/**
 * @param {import("../main.js").Overview} overview
 * @param {boolean} isLive
 * @returns {void}
 */
export function showApprovals({ approvals, now }, isLive) {
  const waiting = approvals ?? [];
  const before = new Map([...list.children].map((node) => [node, node.getBoundingClientRect().top]));
  show(waiting.map((approval) => ({ ...approval, now })));
  keepPlace([...before.keys()]);
  for (const node of list.children) if (before.get(node) !== node.getBoundingClientRect().top) settle(node);

  const none = isLive && approvals ? "Nothing is waiting for you." : "Whether anything is waiting for you is unknown.";
  showProblem(byId("no-approvals"), waiting.length ? "" : none);
  const [count, alarming] = [byId("approval-count"), waiting.find(({ alarms }) => alarms.length)];
  const first = alarming ?? waiting[0];
  showLink(count, first && linkTo({ approval: first.id }));
  count.className = `badge ${alarming ? "bad" : "warn"}`;
  setText(count, `${waiting.length} waiting`);
  document.title = `${isLive ? "" : "(not live) "}${waiting.length ? `(${waiting.length}) ` : ""}Stockade`;
}

/**
 * Goes to the card that the address names. Once that is answered, the next one takes its place.
 * @param {Element[]} earlier
 * @returns {void}
 */
function keepPlace(earlier) {
  const [id, isNew] = [here("approval"), visited !== here("approval")];
  const named = document.getElementById(`approval-${id}`);
  if (!list.checkVisibility()) return void (visited = "");
  visited = id;
  if (named && isNew && !named.contains(document.activeElement)) named.focus();
  if (named || !id) return;
  const place = earlier.findIndex((node) => node.id === `approval-${id}`);
  const next = [...earlier.slice(place + 1), ...earlier.slice(0, place + 1).toReversed()].find((node) => node.isConnected);
  note({ approval: null });
  if (place < 0 || document.activeElement !== document.body) return;
  const target = /** @type {HTMLElement} */ (next ?? byId("approvals-title"));
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: "nearest" });
}

/**
 * @param {Element} node
 * @returns {void}
 */
function settle(node) {
  node.classList.add("settling");
  clearTimeout(settling.get(node));
  settling.set(
    node,
    window.setTimeout(() => node.classList.remove("settling"), SETTLE_MS),
  );
}

/**
 * @param {Approval} approval
 * @returns {{node: HTMLElement, update: (approval: Approval & {now: number}) => void}}
 */
function card({ id, session, fields: [[, command]], asked, expires, alarms, grants, rule }) {
  const reason = Object.assign(element("input", ""), { placeholder: "If not, tell the agent why", ariaLabel: "Reason for denying" });
  /** @type {(classes: string, label: string, answer: () => unknown) => [HTMLElement, () => void]} */
  const choice = (classes, label, answer) => {
    const button = element("button", classes, label);
    const press = pressing(button, () => PAGE, () => act(`approvals/${id}`, answer()));
    // A key goes to what has the focus, wherever that has moved, and has no `detail`.
    button.addEventListener("click", ({ detail }) => (detail > 0 && node.classList.contains("settling")) || press());
    return [button, press];
  };
  /** @type {(label: string, answer: unknown, reach: string) => HTMLElement} */
  const lasting = (label, answer, reach) => {
    const [[button], text] = [choice("", label, () => answer), element("span", "quiet", `${reach}, until you remove that under Sandbox.`)];
    button.setAttribute("aria-describedby", (text.id = `${label.replaceAll(" ", "-")}-${id}`));
    return element("div", "lasting", button, text);
  };
  const [[approve], [deny, sendDenial]] = [choice("primary", "Approve", () => "approve"), choice("danger", "Deny", () => ({ deny: reason.value }))];
  onEnter(reason, sendDenial);

  const [time, details] = [element("span", "figure"), element("dl", "")];
  const node = element(
    "article",
    alarms.length ? "card approval alarming" : "card approval",
    element("div", "row", element("h3", "", `Session ${session} asks`), ...alarms.map((alarm) => element("span", "badge bad", alarm)), element("code", "quiet", id), time),
    element("pre", "", command),
    details,
    element("div", "actions", approve, reason, deny),
    grants ? lasting("Save for workspace", { approve_for: "workspace" }, `Every command of every session then has ${grants}`) : "",
    rule.Ok ? lasting("Always allow", "approve_always", `Nobody is asked again about ${rule.Ok}`) : element("p", "quiet", `No rule can allow it for good, because ${rule.Err}.`),
  );
  Object.assign(node, { id: `approval-${id}`, tabIndex: -1, ariaLabel: `Approval ${id}` });
  for (const event of ["focusin", "pointerdown"]) node.addEventListener(event, () => note({ approval: (visited = id) }));
  return {
    node,
    update({ now, fields }) {
      setText(time, `asked at ${clock(asked)}, ${duration(now - asked)} ago · lapses in ${duration(expires - now)}`);
      setChildren(details, fields, () => fields.slice(1).flatMap(([label, text]) => [element("dt", "", label), element("dd", "", text)]));
    },
  };
}
