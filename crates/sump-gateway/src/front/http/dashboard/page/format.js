// Numbers as people read them.

/** @param {number} millis */
export function age(millis) {
  const seconds = Math.floor(millis / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (seconds < 10) return `${(millis / 1000).toFixed(1)} s`;
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  if (hours < 24) return `${hours} h ${minutes % 60} min`;
  return `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/** @param {number} millis */
export function duration(millis) {
  return millis < 999.5 ? `${amount(millis)} ms` : age(millis);
}

/** @param {number} value */
export function amount(value) {
  const maximumFractionDigits = value < 1 ? 2 : value < 10 ? 1 : 0;
  return value.toLocaleString("en", { maximumFractionDigits });
}

const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

/** @param {Date} time */
export function clock(time) {
  return Number.isNaN(time.getTime()) ? "" : CLOCK.format(time);
}

/** @param {number} bytes */
export function size(bytes) {
  return bytes < 2 ** 30 ? `${amount(bytes / 2 ** 20)} MiB` : `${amount(bytes / 2 ** 30)} GiB`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${amount(number)} ${noun}${number === 1 ? "" : "s"}`;
}
