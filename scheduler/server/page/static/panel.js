// The panel: follows the node, the pod or the budget that is open.

import { budget } from "./budget.js";
import { byId, draw, el } from "./dom.js";
import { node } from "./node.js";
import { quiet } from "./parts.js";
import { pod } from "./pod.js";
import { Poll } from "./poll.js";
import { openKind, view } from "./view.js";

const BODIES = { node, pod, budget };
let opened = null;

const poll = new Poll((data) => (opened.data = data), drawPanel);

export function followPanel() {
  const kind = openKind();
  const name = view[kind];
  if (opened?.kind !== kind || opened?.name !== name) {
    opened = kind ? { kind, name } : null;
    byId("panel").scrollTop = 0;
  }
  const query = new URLSearchParams({ name, ...(kind === "node" && { resource: view.resource }) });
  poll.follow(kind ? `/api/${kind}?${query}` : null);
  drawPanel();
}

function drawPanel() {
  byId("panel").hidden = !opened;
  if (!opened) return;
  const { kind, name, data } = opened;
  const missing = data === null ? `There is no such ${kind} now.` : poll.fault || "Loading…";
  draw(
    byId("details"),
    el("p", { class: "kind" }, kind),
    el("h2", {}, data?.title ?? name),
    data && poll.fault && el("p", { class: "caveat" }, `${poll.fault} This may be out of date.`),
    data ? BODIES[kind](data) : quiet(missing),
  );
}
