// Keeps one URL's data fresh.

const PERIOD_MS = 1500;
const PATIENCE_MS = 60_000;

export class Poll {
  #url = null;
  #tag = null;
  #timer = 0;
  #call = new AbortController();

  // `onAnswer` is given the fault after each try, or "" if there was none.
  constructor(onData, onAnswer) {
    this.onData = onData;
    this.onAnswer = onAnswer;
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
    if (!this.#url || document.hidden) return;
    const { signal } = (this.#call = new AbortController());
    const started = performance.now();
    let data;
    let fault = "";
    try {
      const reply = await fetch(this.#url, {
        headers: this.#tag ? { "If-None-Match": this.#tag } : {},
        signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
      });
      if (reply.ok) {
        data = await reply.json();
        this.#tag = reply.headers.get("ETag");
      } else if (reply.status !== 304) {
        fault = `loadline ui answered with status ${reply.status}. Its terminal may say why.`;
      }
    } catch {
      fault = "loadline ui does not answer. What is shown may be out of date.";
    }
    if (signal.aborted) return;
    // A costly answer is asked for less often, so that the server has time to follow the cluster.
    this.#timer = setTimeout(() => this.#ask(), Math.max(PERIOD_MS, 4 * (performance.now() - started)));
    if (data !== undefined) this.onData(data);
    this.onAnswer(fault);
  }
}
