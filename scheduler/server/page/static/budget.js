// The panel of a budget or a cluster resource.

import { el } from "./dom.js";
import {
  budgetBar,
  clipped,
  count,
  headings,
  item,
  link,
  list,
  number,
  quiet,
  section,
  spread,
  table,
  texts,
  waitingRows,
} from "./parts.js";

export function budget({ limits, namespaces, only, label, users, otherUsers, held }) {
  const limit = (each) =>
    item(each.resource, spread(clipped(each.label), el("span", {}, each.share)), budgetBar(each));
  const user = ([pod, amount]) => [pod, link("pod", pod), amount];
  return [
    list("loads", limits.map(limit)),
    only && quiet(`Only the pods of the namespace ${only} are listed.`),
    held.rows.length > 0 &&
      section(
        "held",
        "Waiting pods that need more than is left",
        waitingRows(held),
        held.more > 0 && quiet(`And ${number(held.more)} more.`),
      ),
    users.length > 0 &&
      section(
        "users",
        "Its largest users",
        table(headings("Pod", clipped(label)), users.map(user)),
        otherUsers > 0 && quiet(`And ${count(otherUsers, "other pod")}.`),
      ),
    namespaces && section("namespaces", count(namespaces.length, "namespace"), texts(namespaces)),
  ];
}
