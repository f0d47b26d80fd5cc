// The map: a cell for each node. Cells outlive an update, and only those that changed are touched.

import { byId, el } from "./dom.js";
import { count, noun, percent, share } from "./figures.js";

const map = byId("map");
const readout = byId("readout");
// The most nodes for each size of cell.
const SIZES = [
  [48, "large"],
  [400, "medium"],
  [1500, "small"],
  [Infinity, "tiny"],
];

let cells = new Map();
let grids = [];
let layout = "";
let cursor = null;
let opened = null;
let serial = 0;

export function drawMap({ nodes, resource, group }, { measure, sort }) {
  const size = SIZES.find(([most]) => nodes.name.length <= most)[1];
  const kept = new Map();
  const groups = new Map();
  nodes.name.forEach((name, index) => {
    const node = {
      name,
      amount: nodes[measure][index],
      whole: nodes.allocatable[index],
      atRisk: nodes.atRisk[index],
      cordoned: nodes.cordoned[index],
    };
    const cell = cells.get(name) ?? newCell(name);
    paint(cell, node, `${noun(resource)} ${measure}`, resource, size);
    kept.set(name, cell);
    if (!groups.has(nodes.group[index])) groups.set(nodes.group[index], []);
    groups.get(nodes.group[index]).push(node);
  });
  cells = kept;
  map.dataset.size = size;
  map.hidden = !cells.size;
  const ordered = [...groups].sort(([a], [b]) => (a === null) - (b === null) || a.localeCompare(b));
  if (sort) for (const [, members] of ordered) members.sort((a, b) => load(b) - load(a));
  arrange(ordered, group);
  ordered.forEach(([, members], index) => {
    const sum = (field) => members.reduce((total, node) => total + node[field], 0);
    const text = `${count(members.length, "node")} · ${percent(sum("amount"), sum("whole"))}`;
    grids[index].previousSibling.lastChild.textContent = text;
  });
  moveCursor(cells.get(cursor?.dataset.name) ?? null);
  markOpened(opened);
}

export function markOpened(name) {
  cells.get(opened)?.setAttribute("aria-selected", "false");
  cells.get(name)?.setAttribute("aria-selected", "true");
  opened = name;
}

const load = ({ amount, whole }) => (whole ? amount / whole : amount ? Number.MAX_VALUE : -1);

function level(node) {
  const ratio = load(node);
  if (ratio < 0) return "none";
  return ratio > 1.5 ? "far" : ratio > 1 ? "over" : String(Math.ceil(ratio * 5));
}

function newCell(name) {
  const data = { "data-kind": "node", "data-name": name };
  return el("div", { id: `node-${serial++}`, role: "option", "aria-selected": "false", ...data });
}

function paint(cell, node, what, resource, size) {
  const look = `${node.amount} ${node.whole} ${node.atRisk} ${node.cordoned} ${what} ${size}`;
  if (cell.look === look) return;
  cell.look = look;
  const full = percent(node.amount, node.whole);
  const notes = [node.atRisk && "memory at risk", node.cordoned && "cordoned"].filter(Boolean);
  const figures = `${what} ${share(resource, node.amount, node.whole)}${node.whole ? ` (${full})` : ""}`;
  cell.ariaLabel = `${node.name}: ${[figures, ...notes].join(", ")}`;
  cell.dataset.level = level(node);
  cell.className = `${node.atRisk ? "risk" : ""} ${node.cordoned ? "cordoned" : ""}`;
  if (size === "large") cell.replaceChildren(el("b", {}, full), el("span", {}, node.name));
  else cell.textContent = size === "medium" ? full : "";
}

function arrange(groups, key) {
  const wanted = JSON.stringify([
    key,
    groups.map(([value, members]) => [value, members.map((each) => each.name)]),
  ]);
  if (wanted === layout) return;
  layout = wanted;
  grids = groups.map(([, members]) =>
    el(
      "div",
      { class: "grid" },
      members.map((each) => cells.get(each.name)),
    ),
  );
  const sections = groups.map(([value], index) => {
    const title = key ? (value ?? "(none)") || "(empty)" : "All nodes";
    const heading = el("h2", { "aria-hidden": "true" }, title, el("span", {}));
    return el("div", { role: "group", "aria-label": title }, heading, grids[index]);
  });
  const scrolled = map.scrollTop;
  map.replaceChildren(...sections);
  map.scrollTop = scrolled;
}

function moveCursor(cell) {
  cursor?.removeAttribute("data-cursor");
  cursor = cell;
  cursor?.setAttribute("data-cursor", "");
  if (cursor) map.setAttribute("aria-activedescendant", cursor.id);
  else map.removeAttribute("aria-activedescendant");
  readout.textContent = (map.querySelector("[role=option]:hover") ?? cursor)?.ariaLabel ?? "";
}

// The cell one row up (-1) or down (1), in the next group if this one has no such row.
function rowAway(step) {
  const grid = cursor.parentElement;
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const index = [...grid.children].indexOf(cursor);
  const lastRow = (each) => Math.floor((each.childElementCount - 1) / columns);
  const at = (each, row) => each.children[row * columns + (index % columns)] ?? each.lastChild;
  const row = Math.floor(index / columns) + step;
  if (row >= 0 && row <= lastRow(grid)) return at(grid, row);
  const next = groupAway(step);
  return next && at(next, step > 0 ? 0 : lastRow(next));
}

const groupAway = (step) => grids[grids.indexOf(cursor.parentElement) + step];

const MOVES = {
  ArrowLeft: () => cursor.previousSibling ?? groupAway(-1)?.lastChild,
  ArrowRight: () => cursor.nextSibling ?? groupAway(1)?.firstChild,
  ArrowUp: () => rowAway(-1),
  ArrowDown: () => rowAway(1),
  PageUp: () => (groupAway(-1) ?? grids[0]).firstChild,
  PageDown: () => groupAway(1)?.firstChild ?? grids.at(-1).lastChild,
  Home: () => grids[0].firstChild,
  End: () => grids.at(-1).lastChild,
};

map.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const opens = event.key === "Enter" || event.key === " ";
  if (!opens && !(event.key in MOVES)) return;
  event.preventDefault();
  if (opens) return cursor?.click();
  moveCursor(cursor ? (MOVES[event.key]() ?? cursor) : MOVES.Home());
  readout.textContent = cursor.ariaLabel;
  cursor.scrollIntoView({ block: "nearest" });
});
map.addEventListener("focus", () => moveCursor(cursor ?? cells.get(opened) ?? MOVES.Home()));
map.addEventListener("click", (event) => moveCursor(event.target.closest("[role=option]") ?? cursor));
map.addEventListener("mouseover", (event) => {
  readout.textContent = (event.target.closest("[role=option]") ?? cursor)?.ariaLabel ?? "";
});
