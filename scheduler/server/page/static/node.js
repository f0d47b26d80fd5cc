// A node's panel: its loads, and its pods in an order that the reader can choose.

import { el } from "./dom.js";
import { bar, clipped, count, item, link, list, section, spread, table, tag, texts } from "./parts.js";
import { view } from "./view.js";

export function node({ pool, cordoned, notReady, memoryAtRisk, loads, labels, taints, label, pods }) {
  return [
    el(
      "p",
      {},
      notReady && tag("not ready", "bad"),
      memoryAtRisk && tag("memory at risk", "bad"),
      cordoned && tag("cordoned", "warn"),
      pool && tag(`pool ${pool}`),
    ),
    list("loads", loads.map(load)),
    section("pods", count(pods.length, "pod"), pods.length > 0 && podTable(pods, label)),
    taints.length > 0 && section("taints", "Taints", texts(taints)),
    section("labels", "Labels", texts(labels)),
  ];
}

function load({ resource, label, whole, requests, limits, addOns, share, percent, note }) {
  return item(
    resource,
    spread(clipped(label), el("span", {}, `${share}${percent && ` (${percent})`}`)),
    bar(whole, { limits, requests, "add-ons": addOns }),
    el("small", {}, note),
  );
}

// `view.order` is a column, with a minus sign for falling. Unless it is set, the map's measure leads.
function podTable(pods, label) {
  const order = view.order || (view.measure === "limits" ? "-limits" : "-requests");
  const [column, falls] = [order.replace("-", ""), order.startsWith("-")];
  const heading = (name, text) => {
    const next = (name === column ? !falls : name !== "name") ? `-${name}` : name;
    const state = name === column ? { "aria-sort": falls ? "descending" : "ascending" } : {};
    return el("th", state, el("button", { type: "button", "data-order": next }, text));
  };
  // They come in the order of their names.
  const rank = new Map(pods.map((each, index) => [each, column === "name" ? index : each[column]]));
  const sorted = pods.toSorted((a, b) => (rank.get(a) - rank.get(b)) * (falls ? -1 : 1));
  return table(
    [heading("name", "Pod"), heading("requests", [clipped(label), " request"]), heading("limits", "Limit")],
    sorted.map(({ pod, note, requestsText, limitsText }) => [
      pod,
      [link("pod", pod), el("small", {}, note)],
      requestsText,
      limitsText,
    ]),
  );
}
