// Keeps one URL's data fresh.

import { authorization, secretWas } from "./secret.js";

const SHORTEST_PAUSE_MS = 1500;
const LONGEST_PAUSE_MS = 4000;
const PATIENCE_MS = 60_000;

export class Poll {
  // What was wrong with the last try, or "".
  fault = "";
  // By `Date.now`, which goes on while the machine sleeps: when the present call began, and when the data was true.
  askedAt = null;
  trueAt = null;
  // For how long `loadline ui` itself had not heard from the cluster.
  serverAge = 0;

  #url = null;
  #tag = null;
  #timer = 0;
  #call = new AbortController();

  constructor(onData, onTry) {
    this.onData = onData;
    this.onTry = onTry;
    document.addEventListener("visibilitychange", () => this.#ask());
  }

  // With null, it stops.
  follow(url) {
    if (url === this.#url) return;
    this.#url = url;
    this.#tag = null;
    this.#ask();
  }

  async #ask() {
    clearTimeout(this.#timer);
    this.#call.abort();
    if (!this.#url || document.hidden) return void (this.askedAt = null);
    const { signal } = (this.#call = new AbortController());
    const started = Date.now();
    this.askedAt ??= started;
    const { data, fault = "" } = await this.#fetch(signal).catch(() => ({
      fault: "loadline ui does not answer.",
    }));
    if (signal.aborted) return;
    [this.fault, this.askedAt] = [fault, null];
    // A costly answer is asked for less often, so that the server has time to follow the cluster.
    const pause = Math.min(Math.max(4 * (Date.now() - started), SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
    this.#timer = setTimeout(() => this.#ask(), pause);
    if (data !== undefined) this.onData(data);
    this.onTry();
  }

  async #fetch(signal) {
    const reply = await fetch(this.#url, {
      headers: { ...authorization(), ...(this.#tag && { "If-None-Match": this.#tag }) },
      signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
    });
    secretWas(reply.status !== 401);
    if (!reply.ok && reply.status !== 304) {
      return { fault: `loadline ui answered with status ${reply.status}. Its terminal may say why.` };
    }
    const data = reply.ok ? await reply.json() : undefined;
    signal.throwIfAborted();
    this.#tag = reply.headers.get("ETag");
    this.serverAge = 1000 * reply.headers.get("Figures-Age");
    this.trueAt = Date.now() - this.serverAge;
    return { data };
  }
}
