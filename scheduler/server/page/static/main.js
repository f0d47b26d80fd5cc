// Ties the page together. What is chosen lives in the URL's fragment, so a view can be reloaded or linked to.

import { byId, draw, focusKey } from "./dom.js";
import { drawLists } from "./lists.js";
import { drawMap, markOpened } from "./map.js";
import { panel } from "./panel.js";
import { Poll } from "./poll.js";

const TYPING_PAUSE_MS = 150;
const DEFAULTS = {
  resource: "cpu",
  measure: "requests",
  group: "topology.kubernetes.io/zone",
  sort: "",
  find: "",
  node: "",
  pod: "",
};

let view;
let cluster = null;
let opened = null;
let returnTo = null;
let typing = 0;

const clusterPoll = new Poll((data) => {
  cluster = data;
  drawCluster();
}, drawConnection);

const panelPoll = new Poll(
  (data) => drawPanel({ data, message: undefined }),
  (fault) => fault && !opened.data && drawPanel({ message: fault }),
);

function readFragment() {
  view = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  if (view.measure !== "limits") view.measure = "requests";
  byId("find").value = view.find;
  choose({});
  drawCluster();
}

function choose(changes) {
  Object.assign(view, changes);
  const chosen = Object.entries(view).filter(([name, value]) => value !== DEFAULTS[name]);
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
  const { resource, group, find } = view;
  clusterPoll.follow(`/api/cluster?${new URLSearchParams({ resource, group, find })}`);
  if ("measure" in changes || "sort" in changes) drawCluster();

  const kind = ["node", "pod"].find((each) => view[each]);
  const name = view[kind];
  if (opened?.kind !== kind || opened?.name !== name) {
    opened = kind ? { kind, name, message: "Loading…" } : null;
    byId("panel").scrollTop = 0;
  }
  panelPoll.follow(kind ? `/api/${kind}?${new URLSearchParams({ name })}` : null);
  markOpened(view.node);
  drawPanel({});
}

function drawCluster() {
  if (!cluster) return;
  drawLists(cluster, view.find);
  drawMap(cluster, view);
  drawPanel({});
  for (const radio of document.querySelectorAll("input[type=radio]")) {
    radio.checked = radio.value === (radio.name === "resource" ? cluster.resource : view.measure);
  }
  // Setting a value that is already there would disturb a menu that is open.
  for (const [id, value] of [
    ["group", cluster.group],
    ["sort", view.sort],
  ]) {
    if (byId(id).value !== value) byId(id).value = value;
  }
  byId("server").textContent = cluster.server;
  byId("no-nodes").hidden = cluster.nodes.name.length > 0;
  byId("no-nodes").textContent = cluster.counts.nodes ? "No node matches." : "The cluster has no nodes.";
}

function drawPanel(changes) {
  byId("panel").hidden = !opened;
  if (opened)
    draw(byId("details"), { ...Object.assign(opened, changes), resource: cluster?.resource ?? "cpu" }, panel);
}

function drawConnection(fault) {
  const behind =
    !fault && !cluster.live && "The API server is out of reach. What is shown may be out of date.";
  const warning = cluster?.warning && `Warning: ${cluster.warning}`;
  draw(byId("state"), fault ? "Disconnected" : behind ? "Reconnecting" : "Live", (text) => text);
  draw(byId("alert"), fault || behind || warning || "", (text) => text);
  byId("state").className = `tag ${fault || behind ? "bad" : "good"}`;
  byId("alert").hidden = !(fault || behind || warning);
}

function closePanel() {
  choose({ node: "", pod: "" });
  if (!(returnTo && focusKey(document.querySelector("nav"), returnTo))) byId("map").focus();
}

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-kind]");
  if (!control) return;
  if (!byId("panel").contains(control)) returnTo = control.dataset.key;
  choose({ node: "", pod: "", [control.dataset.kind]: control.dataset.name });
  // The map keeps the keyboard, so that one node after another can be opened.
  if (!byId("map").contains(control)) byId("panel").focus();
});

document.addEventListener("change", ({ target }) => {
  if (target !== byId("find")) choose({ [target.name || target.id]: target.value });
});

document.addEventListener("keydown", (event) => {
  if (event.target === byId("find") || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && opened) closePanel();
  if (event.key === "/") {
    event.preventDefault();
    byId("find").focus();
  }
});

byId("find").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => choose({ find: target.value }), TYPING_PAUSE_MS);
});
byId("close").addEventListener("click", closePanel);
window.addEventListener("hashchange", readFragment);
readFragment();
