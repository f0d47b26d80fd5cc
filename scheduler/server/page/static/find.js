// The Find field, and the list of matches under it.

import { byId, draw, el } from "./dom.js";
import { number, quiet, spread, tag } from "./parts.js";
import { choose, view } from "./view.js";

const TYPING_PAUSE_MS = 150;
const [field, box] = [byId("find"), byId("hits")];

let answer = { find: "", hits: null, namespaces: [] };
let marked = null;
let typing = 0;
let isDismissed = false;
// What the keys that were pressed before the matches had come are still to do.
let early = [];

const keyOf = ({ kind, name }) => `${kind} ${name}`;
const isCurrent = () => answer.find === field.value;
const rows = () => (isCurrent() && answer.hits?.rows) || [];

export function showHits({ find, hits, namespaces }) {
  answer = { find, hits, namespaces };
  drawHits();
  if (isCurrent()) for (const action of early.splice(0)) action();
}

export function showText() {
  if (!typing && field.value !== view.find) field.value = view.find;
}

function drawHits() {
  const option = (row, index) => {
    const data = { "data-kind": row.kind, "data-name": row.name, "data-key": keyOf(row) };
    const attributes = {
      id: `hit-${index}`,
      role: "option",
      "aria-selected": keyOf(row) === marked,
      ...data,
    };
    return el("div", attributes, spread(el("b", {}, row.name), tag(row.kind)), el("small", {}, row.note));
  };
  box.hidden = isDismissed || document.activeElement !== field || !field.value || !answer.hits;
  field.ariaExpanded = !box.hidden;
  const { rows: found = [], more = 0 } = answer.hits ?? {};
  draw(
    box,
    found.map(option),
    !found.length && quiet("Nothing matches."),
    more > 0 && quiet(`And ${number(more)} more.`),
  );
  const active = !box.hidden && box.querySelector("[aria-selected=true]");
  if (active) field.setAttribute("aria-activedescendant", active.id);
  else field.removeAttribute("aria-activedescendant");
}

function ask() {
  clearTimeout(typing);
  typing = 0;
  choose({ find: field.value });
}

function openMarked() {
  if (rows().length) (box.querySelector("[aria-selected=true]") ?? box.firstChild).click();
}

function move(step) {
  const keys = rows().map(keyOf);
  const at = keys.indexOf(marked);
  marked = keys.at(at < 0 ? Math.min(step, 0) : (at + step) % keys.length) ?? null;
  isDismissed = false;
  drawHits();
  box.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
}

// First the list goes, then the text, and then the field gives up the keyboard.
function retreat() {
  if (!box.hidden) isDismissed = true;
  else if (!field.value) field.blur();
  else {
    field.value = "";
    ask();
  }
  drawHits();
}

const onceCurrent = (action) => () => {
  if (isCurrent()) return action();
  early.push(action);
  ask();
};
const KEYS = {
  ArrowDown: onceCurrent(() => move(1)),
  ArrowUp: onceCurrent(() => move(-1)),
  Enter: onceCurrent(openMarked),
  Escape: retreat,
};

field.addEventListener("keydown", (event) => {
  if (event.isComposing || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  KEYS[event.key]();
});
field.addEventListener("input", () => {
  [marked, isDismissed, early] = [null, false, []];
  clearTimeout(typing);
  typing = setTimeout(ask, TYPING_PAUSE_MS);
  drawHits();
});
for (const type of ["focus", "blur"]) {
  field.addEventListener(type, () => {
    [isDismissed, early] = [false, []];
    drawHits();
  });
}
// The field keeps the focus until the click lands, or the list would be gone by then.
box.addEventListener("mousedown", (event) => event.preventDefault());

document.addEventListener("keydown", (event) => {
  // After a namespace or a domain, a slash is part of a name.
  const before = event.target === field ? field.value.slice(0, field.selectionStart).trim() : "";
  const isInName = answer.namespaces.includes(before) || /^[^/]*[a-z]\.[a-z]+$/.test(before);
  if (event.key !== "/" || isInName || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  field.focus();
  field.select();
});
