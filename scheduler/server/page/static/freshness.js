// Says whether what is shown is current, and how old it is if not.

import { byId, draw } from "./dom.js";

const SLOW_ANSWER_MS = 4000;
const QUIET_CLUSTER_MS = 6000;

export function drawFreshness(poll, isLive) {
  const [state, trouble] = judge(poll, isLive);
  draw(byId("state"), state);
  draw(byId("trouble"), trouble);
  draw(byId("age"), trouble && poll.trueAt && `These figures are ${duration(Date.now() - poll.trueAt)} old.`);
  byId("state").className = `tag ${trouble ? "bad" : poll.trueAt ? "good" : ""}`;
  byId("alert").hidden = !trouble;
}

function judge({ fault, askedAt, trueAt, serverAge }, isLive) {
  if (fault) return ["Disconnected", fault];
  if (askedAt && Date.now() - askedAt > SLOW_ANSWER_MS) return ["Waiting", "loadline ui is slow to answer."];
  if (!trueAt) return ["Loading", ""];
  if (!isLive || serverAge > QUIET_CLUSTER_MS) return ["Reconnecting", "The API server is out of reach."];
  return ["Live", ""];
}

function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}
