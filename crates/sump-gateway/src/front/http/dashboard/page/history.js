// Turns a server's running totals into what happened between two looks at them.

/**
 * @typedef {{calls: number, failed: number, answered: number, millis: number}} Counts
 * @typedef {Counts & {from: number, to: number}} Interval
 */

export const WINDOW_MS = 60_000;

/** The figure beside a plot covers this long, so that it holds still enough to be read. */
const RECENT_MS = 10_000;

/**
 * @param {import("./api.js").Server} server
 * @returns {Counts}
 */
function totals({ outcomes, latency_sum_ms }) {
  const { result = 0, error = 0, cancelled = 0 } = outcomes;
  const calls = Object.values(outcomes).reduce((sum, number) => sum + number, 0);
  const failed = calls - result - cancelled;
  return { calls, failed, answered: result + error, millis: latency_sum_ms };
}

export class History {
  /** @type {Interval[]} */
  intervals = [];
  /** @type {Counts & {at: number} | undefined} */
  #last;

  /**
   * @param {import("./api.js").Server} server
   * @param {number} at the daemon's uptime, which no delay on the way here distorts
   */
  add(server, at) {
    const [last, now] = [this.#last, totals(server)];
    this.#last = { ...now, at };
    // The totals begin anew with the daemon, and with a server that was out of the config.
    if (!last || at < last.at || now.calls < last.calls) {
      this.intervals = [];
    } else if (at > last.at) {
      this.intervals = this.intervals.filter(({ to }) => to > at - WINDOW_MS);
      this.intervals.push({
        from: last.at,
        to: at,
        calls: now.calls - last.calls,
        failed: now.failed - last.failed,
        answered: now.answered - last.answered,
        millis: now.millis - last.millis,
      });
    }
  }

  /** Calls per second and their mean latency, where there is anything to tell them by. */
  recent() {
    const since = (this.#last?.at ?? 0) - RECENT_MS;
    const intervals = this.intervals.filter(({ to }) => to > since);
    /** @param {keyof Interval} field */
    const sum = (field) => intervals.reduce((total, interval) => total + interval[field], 0);
    return {
      rate: intervals.length ? (sum("calls") * 1000) / (sum("to") - sum("from")) : null,
      latency: sum("answered") ? sum("millis") / sum("answered") : null,
    };
  }
}
