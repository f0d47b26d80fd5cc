// What surrounds the map: the totals, the waiting pods, the gangs and the budgets.

import { bar, byId, draw, el, opener, tag } from "./dom.js";
import { count, noun, number, percent, requested, share } from "./figures.js";

export function drawLists(data, find) {
  draw(byId("counts"), data.counts, counts);
  draw(byId("resources"), data.totals, (totals) => totals.map(total));
  draw(byId("waiting"), { ...data.waiting, all: data.counts.waiting, find }, waiting);
  draw(byId("gangs"), data.gangs, gangs);
  draw(byId("budgets"), data.sharedLimits, budgets);
  draw(byId("group"), data.groupings, (keys) => [
    el("option", { value: "" }, "none"),
    keys.map((key) => el("option", { value: key }, key)),
  ]);
  byId("gangs").hidden = !data.gangs.rows.length;
  byId("budgets").hidden = !data.sharedLimits.length;
}

function counts({ nodes, placed, atRisk }) {
  return [
    el("span", {}, count(nodes, "node")),
    el("span", {}, `${count(placed, "pod")} placed`),
    atRisk > 0 && tag(`${count(atRisk, "node")} at risk of running out of memory`, "bad"),
  ];
}

function total({ resource, allocatable, requests, limits }) {
  return el(
    "label",
    { class: "card" },
    el("input", { type: "radio", name: "resource", value: resource, "data-key": resource }),
    spread(el("b", {}, noun(resource)), el("strong", {}, percent(requests, allocatable))),
    bar(allocatable, { limits, requests }),
    spread(
      el("small", {}, share(resource, requests, allocatable)),
      limits > requests && el("small", {}, `limits ${percent(limits, allocatable)}`),
    ),
  );
}

const spread = (...children) => el("span", { class: "spread" }, children);
const list = (items) =>
  el(
    "ul",
    { class: "rows" },
    items.map((item) => el("li", {}, item)),
  );
const remainder = (more) =>
  more > 0 && el("p", { class: "quiet" }, `And ${number(more)} more. Use Find to reach them.`);

function waiting({ rows, more, all, find }) {
  const row = ({ pod, count: alike, gang, reason, requests }) =>
    opener(
      "pod",
      pod,
      {},
      spread(el("b", {}, pod), alike > 1 && tag(`×${number(alike)}`)),
      el("small", {}, requested(requests)),
      el("span", {}, reason && tag(reason, "warn"), gang && tag("gang")),
    );
  return [
    el("h2", {}, "Waiting pods", el("span", {}, number(all))),
    !rows.length && el("p", { class: "quiet" }, all && find ? "None matches." : "No pod is waiting."),
    list(rows.map(row)),
    remainder(more),
  ];
}

function gangs({ rows, more }) {
  const row = ({ name, minimum, problem, started, waiting: left, pod }) =>
    opener(
      "pod",
      pod,
      { "data-key": `gang ${name}` },
      spread(
        el("b", {}, name),
        problem
          ? tag("invalid", "bad")
          : started >= minimum
            ? tag("started", "good")
            : tag(left ? "waiting" : "partial", "warn"),
      ),
      !problem && bar(Math.max(minimum, started + left), { limits: started + left, requests: started }),
      el(
        "small",
        {},
        problem || `${number(started)} started, ${number(left)} waiting, minimum ${number(minimum)}`,
      ),
    );
  return [el("h2", {}, "Gangs"), list(rows.map(row)), remainder(more)];
}

function budgets(limits) {
  const row = ({ budget, resource, requests, limit }) =>
    el(
      "div",
      {},
      spread(el("b", {}, budget ?? "Whole cluster"), percent(requests, limit)),
      bar(limit, { [requests >= limit ? "spent" : "requests"]: requests }),
      el("small", {}, `${noun(resource)}: ${share(resource, requests, limit)}`),
    );
  return [el("h2", {}, "Budgets"), list(limits.map(row))];
}
