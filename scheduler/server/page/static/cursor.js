// The keyboard's place on the map, and the line that reads a node out.

import { byId, draw } from "./dom.js";

const [map, readout] = [byId("map"), byId("readout")];
let cursor = null;
// The pointer rests wherever it was left, so it counts only until the next key.
let pointed = null;

const grids = () => [...map.querySelectorAll(".grid")];
const groupAway = (step) => grids()[grids().indexOf(cursor.parentElement) + step];

export function keepCursor() {
  if (!pointed?.isConnected) pointed = null;
  moveCursor(cursor?.isConnected ? cursor : null);
}

// After the panel has taken its room.
export function revealOpened() {
  if (map.contains(document.activeElement)) cursor?.scrollIntoView({ block: "nearest" });
}

function moveCursor(cell) {
  cursor?.removeAttribute("data-cursor");
  cursor = cell;
  cursor?.setAttribute("data-cursor", "");
  if (cursor) map.setAttribute("aria-activedescendant", cursor.id);
  else map.removeAttribute("aria-activedescendant");
  draw(readout, (pointed ?? cursor)?.ariaLabel);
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

const MOVES = {
  ArrowLeft: () => cursor.previousSibling ?? groupAway(-1)?.lastChild,
  ArrowRight: () => cursor.nextSibling ?? groupAway(1)?.firstChild,
  ArrowUp: () => rowAway(-1),
  ArrowDown: () => rowAway(1),
  PageUp: () => (groupAway(-1) ?? grids()[0]).firstChild,
  PageDown: () => groupAway(1)?.firstChild ?? grids().at(-1).lastChild,
  Home: () => grids()[0].firstChild,
  End: () => grids().at(-1).lastChild,
};

map.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const opens = event.key === "Enter" || event.key === " ";
  if (!opens && !(event.key in MOVES)) return;
  event.preventDefault();
  pointed = null;
  if (opens) return cursor?.click();
  moveCursor(cursor ? (MOVES[event.key]() ?? cursor) : MOVES.Home());
  cursor.scrollIntoView({ block: "nearest" });
});
map.addEventListener("focus", () =>
  moveCursor(cursor ?? map.querySelector("[aria-selected=true]") ?? MOVES.Home()),
);
map.addEventListener("click", (event) => {
  pointed = null;
  moveCursor(event.target.closest("[role=option]") ?? cursor);
});
for (const type of ["mousemove", "mouseleave"]) {
  map.addEventListener(type, (event) => {
    pointed = event.target.closest("[role=option]");
    moveCursor(cursor);
  });
}
