// What surrounds the map: the counts, the totals, the waiting pods, the gangs and the budgets.

import { byId, draw, el } from "./dom.js";
import {
  bar,
  budgetBar,
  clipped,
  count,
  item,
  list,
  number,
  opener,
  quiet,
  spread,
  tag,
  waitingRows,
} from "./parts.js";

export function drawLists(data) {
  draw(byId("counts"), counts(data.counts));
  draw(byId("resources"), data.totals.map(total));
  draw(byId("waiting"), waiting(data));
  draw(byId("gangs"), el("h2", {}, "Gangs"), list("rows", data.gangs.rows.map(gang)), remainder(data.gangs));
  draw(byId("budgets"), el("h2", {}, "Budgets"), list("rows", data.budgets.map(budget)));
  byId("gangs").hidden = !data.gangs.rows.length;
  byId("budgets").hidden = !data.budgets.length;
}

function counts({ nodes, placed, atRisk, notReady }) {
  // main.js narrows the map to what such a button names.
  const shortcut = (state, text) =>
    el("button", { type: "button", class: "tag bad", "data-key": state, "data-state": state }, text);
  return [
    el("span", {}, count(nodes, "node")),
    el("span", {}, `${count(placed, "pod")} placed`),
    atRisk > 0 && shortcut("memory at risk", `${count(atRisk, "node")} at risk of running out of memory`),
    notReady > 0 && shortcut("not ready", `${count(notReady, "node")} not ready`),
  ];
}

function total({ resource, label, whole, requests, limits, share, percent, limitsPercent }) {
  return el(
    "label",
    { class: "card", "data-key": resource },
    el("input", { type: "radio", name: "resource", value: resource }),
    spread(clipped(label), el("strong", {}, percent)),
    bar(whole, { limits, requests }),
    spread(el("small", {}, share), limitsPercent && el("small", {}, `limits ${limitsPercent}`)),
  );
}

const remainder = ({ more }) => more > 0 && quiet(`And ${number(more)} more. Use Find to reach them.`);

function waiting({ waiting: pods, counts: { waiting: all } }) {
  return [
    el("h2", {}, "Waiting pods", el("span", {}, number(all))),
    !pods.rows.length && quiet(all ? "None matches." : "No pod is waiting."),
    waitingRows(pods),
    remainder(pods),
  ];
}

function gang({ name, minimum, problem, started, waiting: left, gated, requests, pod }) {
  const present = started + left + gated;
  const state = left ? "waiting" : gated ? "gated" : "partial";
  const facts = [`${number(started)} started`, `${number(left)} waiting`, gated && `${number(gated)} gated`];
  const button = opener(
    "pod",
    pod,
    { "data-key": `gang ${name}` },
    spread(
      el("b", {}, name),
      problem ? tag("invalid", "bad") : started >= minimum ? tag("started", "good") : tag(state, "warn"),
    ),
    !problem && bar(Math.max(minimum, present), { limits: present, requests: started }),
    el("small", {}, problem || `${facts.filter(Boolean).join(", ")}, minimum ${number(minimum)}`),
    el("small", {}, `${requests} in all`),
  );
  return item(name, button);
}

function budget(limit) {
  const { name, isBudget, resource, label, share, percent, spent } = limit;
  const button = opener(
    "budget",
    name,
    { "data-key": `budget ${name} ${resource}` },
    spread(
      el("b", {}, isBudget ? name : "Whole cluster"),
      spent ? tag("used up", "warn") : el("span", {}, percent),
    ),
    budgetBar(limit),
    el("small", {}, `${label}: ${share}`),
  );
  return item(`${name} ${resource}`, button);
}
