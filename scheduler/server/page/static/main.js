// Ties the page together.

import { revealOpened } from "./cursor.js";
import { byId, draw, el } from "./dom.js";
import { showHits, showText } from "./find.js";
import { drawFreshness } from "./freshness.js";
import { drawLists } from "./lists.js";
import { drawMap, markOpened } from "./map.js";
import { followPanel } from "./panel.js";
import { Poll } from "./poll.js";
import { choose, followView, NOTHING_OPEN, openKind, view } from "./view.js";

const DOUBLE_CLICK = { milliseconds: 500, pixels: 5 };
const VIEWS_OF_STATES = { "memory at risk": { resource: "memory", measure: "limits", sort: "load" } };

let isLive = false;
let returnTo = null;
let lastOpening = null;

const poll = new Poll(drawCluster, () => drawFreshness(poll, isLive));

function follow() {
  const { resource, measure, group, sort, find } = view;
  poll.follow(`/api/cluster?${new URLSearchParams({ resource, measure, group, sort, find })}`);
  showText();
  markOpened(view.node);
  followPanel();
}

function drawCluster(cluster) {
  isLive = cluster.live;
  drawLists(cluster);
  drawMap(cluster.map);
  drawControls(cluster.map);
  draw(byId("server"), cluster.server);
  draw(byId("warning"), cluster.warning && `Warning: ${cluster.warning}`);
  draw(byId("no-nodes"), cluster.counts.nodes ? "No node matches." : "The cluster has no nodes.");
  byId("warning").hidden = !cluster.warning;
  byId("no-nodes").hidden = cluster.map.groups.length > 0;
  byId("everything").hidden = !cluster.hits;
  showHits(cluster);
}

function drawControls(map) {
  const option = (value) => el("option", { value, "data-key": value }, value || "none");
  draw(byId("group"), ["", ...map.groupings].map(option));
  for (const radio of document.querySelectorAll("input[type=radio]"))
    radio.checked = radio.value === map[radio.name];
  // Setting a value that is already there would disturb a menu that is open.
  for (const [id, value] of Object.entries({ group: map.group, sort: view.sort && "load" })) {
    if (byId(id).value !== value) byId(id).value = value;
  }
}

function open(control) {
  if (!byId("panel").contains(control)) returnTo = control;
  choose({ ...NOTHING_OPEN, [control.dataset.kind]: control.dataset.name });
  // The map keeps the keyboard, so that one node after another can be opened.
  if (byId("map").contains(control)) revealOpened();
  else byId("panel").focus();
}

function close() {
  choose(NOTHING_OPEN);
  (document.querySelector("nav").contains(returnTo) ? returnTo : byId("map")).focus();
}

// Opening a panel moves the page, so the second half of a double click would land on something else.
function isSecondHalf({ detail, timeStamp, clientX, clientY }) {
  if (!detail || !lastOpening) return false;
  const isNear =
    Math.hypot(clientX - lastOpening.clientX, clientY - lastOpening.clientY) < DOUBLE_CLICK.pixels;
  return isNear && (detail > 1 || timeStamp - lastOpening.timeStamp < DOUBLE_CLICK.milliseconds);
}

function swallowSecondHalf(event) {
  if (!isSecondHalf(event)) return void (event.type === "click" && (lastOpening = null));
  event.preventDefault();
  event.stopPropagation();
}

for (const type of ["mousedown", "click"])
  document.addEventListener(type, swallowSecondHalf, { capture: true });

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-kind], [data-order], [data-state]");
  const { kind, order, state } = control?.dataset ?? {};
  if (order) choose({ order });
  if (state) choose({ find: state, ...VIEWS_OF_STATES[state] }, true);
  if (!kind) return;
  if (event.detail) lastOpening = event;
  open(control);
});

document.addEventListener("change", ({ target }) => {
  if (target === byId("find")) return;
  choose({ [target.name || target.id]: target.value, ...(target.name === "measure" && { order: "" }) });
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && openKind()) close();
});

byId("close").addEventListener("click", close);
byId("everything").addEventListener("click", () => choose({ find: "" }));
setInterval(() => drawFreshness(poll, isLive), 1000);
followView(follow);
