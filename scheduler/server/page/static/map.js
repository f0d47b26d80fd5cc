// The map: a cell for each node. Cells outlive an update, and only those that changed are touched.

import { keepCursor } from "./cursor.js";
import { byId, draw, el } from "./dom.js";

const map = byId("map");
// The most nodes for each size of cell.
const SIZES = [
  [48, "large"],
  [400, "medium"],
  [1500, "small"],
  [Infinity, "tiny"],
];
const CLASSES = { "memory at risk": "risk", cordoned: "cordoned", "not ready": "not-ready" };
const BLANK = el("div", { role: "option", "aria-selected": "false", "data-kind": "node" });

let cells = new Map();
let sections = new Map();
let opened = null;
let serial = 0;

export function drawMap({ groups, what }) {
  const nodes = groups.flatMap((group) => group.nodes);
  const size = SIZES.find(([most]) => nodes.length <= most)[1];
  cells = new Map(nodes.map(([name]) => [name, cells.get(name) ?? newCell(name)]));
  for (const node of nodes) paint(cells.get(node[0]), node, what, size);
  sections = new Map(groups.map(({ title }) => [title, sections.get(title) ?? newSection(title)]));
  for (const { title, caption, nodes: members } of groups) {
    const [heading, grid] = sections.get(title).children;
    draw(heading, title, el("span", {}, caption));
    arrange(
      grid,
      members.map(([name]) => cells.get(name)),
    );
  }
  arrange(map, [...sections.values()]);
  map.dataset.size = size;
  map.hidden = !cells.size;
  markOpened(opened);
  keepCursor();
}

export function markOpened(name) {
  cells.get(opened)?.setAttribute("aria-selected", "false");
  cells.get(name)?.setAttribute("aria-selected", "true");
  opened = name;
}

function newCell(name) {
  const cell = BLANK.cloneNode();
  cell.id = `node-${serial++}`;
  cell.setAttribute("data-name", name);
  return cell;
}

const newSection = (title) =>
  el(
    "div",
    { role: "group", "aria-label": title },
    el("h2", { "aria-hidden": "true" }),
    el("div", { class: "grid" }),
  );

function paint(cell, [name, short, states, level, share, percent], what, size) {
  const label = `${name}: ${[`${what} ${share}${percent && ` (${percent})`}`, ...states].join(", ")}`;
  const look = `${label} ${level} ${short} ${size}`;
  if (cell.look === look) return;
  cell.look = look;
  cell.ariaLabel = label;
  cell.setAttribute("data-level", level);
  cell.className = states.map((state) => CLASSES[state]).join(" ");
  if (size !== "large") return void (cell.textContent = size === "medium" ? percent : "");
  const mark = states.includes("not ready") && el("em", {}, "not ready");
  draw(cell, el("b", {}, percent), mark, el("span", { title: name }, short));
}

// Moves nothing that is in order already.
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}
