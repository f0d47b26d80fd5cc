// A pod's panel: the verdict, what would change it, and the reasons.

import { el } from "./dom.js";
import { count, headings, item, link, links, list, number, quiet, section, table } from "./parts.js";

export function pod(data) {
  if (data.choices) return [quiet("Several namespaces have such a pod:"), links("pod", data.choices)];
  const { words, gang, groups, suggestions, victims, evictedFor, nodes: leaders } = data;
  const isWell = ["Fits", "Bound"].includes(data.outcome) && !data.contradicted && !data.leaving;
  return [
    el("p", { class: `verdict ${isWell ? "good" : "warn"}` }, `This pod ${data.summary}.`),
    data.caveats.map((caveat) => el("p", { class: "caveat" }, caveat)),
    quiet(
      `Requests: ${data.requests}. Scheduler: ${data.schedulerName}.`,
      data.node && [" Node: ", link("node", data.node)],
    ),
    data.notes.map((note) => el("p", {}, note)),
    evictedFor.length > 0 && section("for", "It makes room for", links("pod", evictedFor)),
    suggestions.length > 0 &&
      section("advice", words.suggestions, list("advice", suggestions.map(suggestion))),
    gang && gangSection(data),
    victims.length > 0 && section("victims", "It would evict", links("pod", victims)),
    leaders.length > 0 &&
      section(
        "scores",
        words.scores,
        table(headings("Node", "Score"), leaders.map(leader)),
        words.ties && quiet(words.ties),
      ),
    groups.shown.length > 0 && !words.blocked && section("refusals", words.refusals, refusals(groups)),
    data.reported && section("reported", "Its condition says", quiet(data.reported)),
  ];
}

function suggestion({ text, changes, node, effect: [before, after] }) {
  const key = changes.map((each) => each.kind).join();
  return item(key, text, el("small", {}, before, node && link("node", node), after));
}

function leader({ name, total, scores }) {
  const parts = Object.entries(scores).map((pair) => pair.join(" "));
  return [name, [link("node", name), el("small", {}, parts.join(", "))], number(total)];
}

function gangSection({ gang, namespace, words }) {
  const facts = [
    gang.minimum !== null && `minimum ${number(gang.minimum)}`,
    `${number(gang.started)} started`,
    `${number(gang.waiting)} waiting`,
    gang.fitting !== null && `${number(gang.fitting)} would fit`,
  ];
  return section(
    "gang",
    "Gang",
    el("p", {}, el("b", {}, gang.name), `: ${facts.filter(Boolean).join(", ")}`),
    gang.waiting > 0 && quiet(`Those waiting request ${gang.requests} in all.`),
    words.blocked && [
      el("p", {}, words.blocked, link("pod", `${namespace}/${gang.blocked}`, gang.blocked), ":"),
      refusals(gang.groups),
    ],
  );
}

function refusals({ shown, otherNodes }) {
  const group = ({ reasons, details, nodes, count: all, figuresOf }) =>
    item(
      reasons.join(),
      el("strong", {}, count(all, "node")),
      figuresOf && el("span", { class: "quiet" }, ` with the figures for ${figuresOf}`),
      details.map((detail) => el("p", {}, detail)),
      el("small", {}, links("node", nodes), all > nodes.length && ` and ${number(all - nodes.length)} more`),
    );
  return [
    list("refusals", shown.map(group)),
    otherNodes > 0 &&
      quiet(`And ${count(otherNodes, "node")} for other reasons, which loadline explain lists.`),
  ];
}
