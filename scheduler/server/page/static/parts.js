// The small parts that the lists and the panels share.

import { el } from "./dom.js";

export const number = new Intl.NumberFormat("en").format;
export const count = (amount, thing) => `${number(amount)} ${thing}${amount === 1 ? "" : "s"}`;

export const tag = (text, tone = "") => el("span", { class: `tag ${tone}` }, text);
export const quiet = (...children) => el("p", { class: "quiet" }, children);
export const spread = (...children) => el("span", { class: "spread" }, children);
export const section = (key, heading, ...children) =>
  el("section", { "data-key": key }, el("h3", {}, heading), children);
export const item = (key, ...children) => el("li", { "data-key": key }, children);
export const list = (kind, items) => el("ul", { class: kind }, items);
export const texts = (lines) =>
  list(
    "plain",
    lines.map((line) => item(line, line)),
  );

// It gives way at its start, since the end of a resource's name says most.
export const clipped = (text) => el("b", { class: "clipped", title: text }, el("bdi", {}, text));

// A button that opens a node, a pod or a budget. One listener in main.js serves them all.
export function opener(kind, name, attributes, ...children) {
  const data = { type: "button", "data-kind": kind, "data-name": name, "data-key": `${kind} ${name}` };
  return el("button", { ...data, ...attributes }, children);
}

export const link = (kind, name, text = name) => opener(kind, name, { class: "link" }, text);
export const links = (kind, names) => names.map((name, index) => [index > 0 && ", ", link(kind, name)]);

// Later layers lie on top. `whole` is marked with a line when some layer goes past it.
export function bar(whole, layers) {
  const span = Math.max(whole, ...Object.values(layers), 1);
  const part = (name, amount) => {
    const element = el("i", { class: name });
    element.style.width = `${(100 * amount) / span}%`;
    return element;
  };
  const parts = Object.entries(layers).map(([name, amount]) => part(name, amount));
  return el("span", { class: "bar", "aria-hidden": "true" }, parts, span > whole && part("line", whole));
}

// A budget of nothing is used up, and so is drawn full.
export const budgetBar = ({ whole, requests, spent }) =>
  spent ? bar(whole || requests || 1, { spent: requests || 1 }) : bar(whole, { requests });

// `headings` are cells already. Each row is its key, and then what its cells hold.
export function table(headings, rows) {
  const row = ([key, ...cells]) =>
    el(
      "tr",
      { "data-key": key },
      cells.map((cell) => el("td", {}, cell)),
    );
  return el("table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, rows.map(row)));
}

export const headings = (...names) => names.map((name) => el("th", {}, name));

export function waitingRows({ rows }) {
  const row = ({ pod, count: alike, gang, reason, requests }) =>
    opener(
      "pod",
      pod,
      {},
      spread(el("b", {}, pod), alike > 1 && tag(`×${number(alike)}`)),
      el("small", {}, requests),
      el("span", {}, reason && tag(reason, "warn"), gang && tag("gang")),
    );
  return list(
    "rows",
    rows.map((each) => item(each.pod, row(each))),
  );
}
