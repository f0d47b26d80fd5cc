// The panel: one node with its pods, or one pod with the reasons that it waits.

import { bar, el, link, tag } from "./dom.js";
import { count, figure, noun, number, percent, requested, share } from "./figures.js";

const quiet = (...children) => el("p", { class: "quiet" }, children);
const title = (kind, name) => [el("p", { class: "kind" }, kind), el("h2", {}, name)];
const section = (heading, ...children) => el("section", {}, el("h3", {}, heading), children);
const items = (kind, entries) =>
  el(
    "ul",
    { class: kind },
    entries.map((entry) => el("li", {}, entry)),
  );
const links = (kind, names) => names.map((name, index) => [index > 0 && ", ", link(kind, name)]);

function table(headings, rows) {
  const row = (cells, kind) =>
    el(
      "tr",
      {},
      cells.map((cell) => el(kind, {}, cell)),
    );
  return el(
    "table",
    {},
    el("thead", {}, row(headings, "th")),
    el(
      "tbody",
      {},
      rows.map((each) => row(each, "td")),
    ),
  );
}

export function panel({ kind, name, data, resource, message }) {
  if (!data) return [title(kind, name), quiet(message ?? `There is no such ${kind} now.`)];
  return [title(kind, name), kind === "node" ? node(data, resource) : pod(data)];
}

function node({ pool, cordoned, memoryAtRisk, resources, labels, taints, pods }, resource) {
  const podRow = (each) => [
    [
      link("pod", each.pod),
      el(
        "small",
        {},
        [each.qosClass, each.addOn && "add-on", each.gang && "gang", each.terminating && "terminating"]
          .filter(Boolean)
          .join(", "),
      ),
    ],
    figure(resource, each.requests[resource] ?? 0),
    each.unbounded.includes(resource)
      ? "none"
      : figure(resource, each.limits[resource] ?? each.requests[resource] ?? 0),
  ];
  const largestFirst = pods.toSorted((a, b) => (b.requests[resource] ?? 0) - (a.requests[resource] ?? 0));
  return [
    el(
      "p",
      {},
      memoryAtRisk && tag("memory at risk", "bad"),
      cordoned && tag("cordoned", "warn"),
      pool && tag(`pool ${pool}`),
    ),
    items("loads", Object.entries(resources).map(load)),
    section(
      count(pods.length, "pod"),
      pods.length > 0 && table(["Pod", `${noun(resource)} request`, "Limit"], largestFirst.map(podRow)),
    ),
    taints.length > 0 && section("Taints", items("plain", taints)),
    section(
      "Labels",
      items(
        "plain",
        Object.entries(labels).map((pair) => pair.join("=")),
      ),
    ),
  ];
}

function load([resource, { allocatable, requests, limits, addOns, unboundedPods }]) {
  const notes = [
    limits > requests && `limits ${figure(resource, limits)} (${percent(limits, allocatable)})`,
    addOns > 0 && `add-ons ${figure(resource, addOns)}`,
    unboundedPods > 0 && `${count(unboundedPods, "pod")} with no limit`,
  ];
  const amount = `${share(resource, requests, allocatable)} (${percent(requests, allocatable)})`;
  return [
    el("span", { class: "spread" }, el("b", {}, noun(resource)), el("span", {}, amount)),
    bar(allocatable, { limits, requests, "add-ons": addOns }),
    el("small", {}, notes.filter(Boolean).join(" · ")),
  ];
}

function pod(data) {
  const { outcome, summary, node: chosen, gang, suggestions, victims, nodes: leaders } = data;
  const tone = ["Fits", "Bound"].includes(outcome) && !data.contradicted ? "good" : "warn";
  const suggestion = ({ text, node: where, nodeCount }) => [
    text,
    where &&
      el(
        "small",
        {},
        "It then fits ",
        link("node", where),
        nodeCount > 1 && ` and ${count(nodeCount - 1, "other")}`,
      ),
  ];
  const leader = ({ name, total, scores }) => [
    [
      link("node", name),
      el(
        "small",
        {},
        Object.entries(scores)
          .map((pair) => pair.join(" "))
          .join(", "),
      ),
    ],
    number(total),
  ];
  return [
    el("p", { class: `verdict ${tone}` }, `This pod ${summary}.`),
    data.caveats.map((caveat) => el("p", { class: "caveat" }, caveat)),
    quiet(
      `Requests: ${requested(data.requests)}. Scheduler: ${data.schedulerName}.`,
      chosen && [" Node: ", link("node", chosen)],
    ),
    data.notes.map((note) => el("p", {}, note)),
    suggestions.length > 0 && section("What would make it fit", items("advice", suggestions.map(suggestion))),
    gang && gangSection(gang),
    victims.length > 0 && section("It would evict", links("pod", victims)),
    leaders.length > 0 && section("Leading nodes", table(["Node", "Score"], leaders.map(leader))),
    data.groups.length > 0 && section("Nodes that refuse it", refusals(data)),
    data.reported && section("Its condition says", quiet(data.reported)),
  ];
}

function gangSection(gang) {
  const facts = [
    gang.minimum !== null && `minimum ${number(gang.minimum)}`,
    `${number(gang.started)} started`,
    `${number(gang.waiting)} waiting`,
    gang.fitting !== null && `${number(gang.fitting)} would fit`,
  ];
  return section(
    "Gang",
    el("p", {}, el("b", {}, gang.name), `: ${facts.filter(Boolean).join(", ")}`),
    gang.blocked && [quiet(`The first not to fit is ${gang.blocked}:`), refusals(gang)],
  );
}

function refusals({ groups, otherNodes }) {
  const group = ({ details, nodes, count: all }) => [
    el("strong", {}, count(all, "node")),
    details.map((detail) => el("p", {}, detail)),
    el("small", {}, links("node", nodes), all > nodes.length && ` and ${number(all - nodes.length)} more`),
  ];
  return [
    items("refusals", groups.map(group)),
    otherNodes > 0 &&
      quiet(`And ${count(otherNodes, "node")} for other reasons, which loadline explain lists.`),
  ];
}
