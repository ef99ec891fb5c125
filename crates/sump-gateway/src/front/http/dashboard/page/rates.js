// Turns a server's running totals into its rate and latency over the last few seconds.

/** @typedef {{at: number, calls: number, answered: number, millis: number}} Reading */

/** The figure beside a plot covers this long, so that it holds still enough to be read. */
const RECENT_MS = 10_000;

export class RecentRates {
  /** @type {Reading[]} */
  #readings = [];

  /**
   * @param {import("./api.js").Server} server
   * @param {number} at the daemon's uptime, which no delay on the way here distorts
   */
  add({ outcomes, latency_sum_ms }, at) {
    const calls = Object.values(outcomes).reduce((sum, number) => sum + number, 0);
    const answered = (outcomes.result ?? 0) + (outcomes.error ?? 0);
    // Older readings are from before the tab was hidden, and higher ones from another daemon.
    this.#readings = this.#readings.filter(
      (reading) => reading.at >= at - RECENT_MS && reading.at < at && reading.calls <= calls,
    );
    this.#readings.push({ at, calls, answered, millis: latency_sum_ms });
  }

  /** Calls per second and their mean latency, where there is anything to tell them by. */
  recent() {
    const [first, last] = [this.#readings[0], this.#readings[this.#readings.length - 1]];
    if (first === last) return { rate: null, latency: null };
    const answered = last.answered - first.answered;
    return {
      rate: ((last.calls - first.calls) * 1000) / (last.at - first.at),
      latency: answered ? (last.millis - first.millis) / answered : null,
    };
  }
}
