// Plots of the last hour, the size of a word. Each starts at zero, and is scaled to its own peak.

import { setText, span } from "./dom.js";

/** @typedef {import("./api.js").Interval} Interval */

const SVG = "http://www.w3.org/2000/svg";
const WINDOW_MS = 60 * 60 * 1000;
const [WIDTH, HEIGHT] = [120, 28];

/**
 * @typedef {object} Scale
 * @property {(time: number) => number} x
 * @property {(value: number) => number} y
 *
 * @typedef {object} Series
 * @property {string} className
 * @property {(interval: Interval) => number} measure `NaN` where there is no value
 * @property {(points: (Interval & {value: number})[], scale: Scale) => string} draw
 */

/** @type {Series["draw"]} */
function bars(points, { x, y }) {
  const bar = (/** @type {(typeof points)[0]} */ { from, to, value }) =>
    `M${Math.min(x(from), WIDTH - 2) + 0.25} ${HEIGHT}V${y(value)}H${x(to) - 0.25}V${HEIGHT}z`;
  return points
    .filter(({ value }) => value > 0)
    .map(bar)
    .join("");
}

/** @type {Series["draw"]} */
function line(points, { x, y }) {
  const corners = points.map(({ to, value }) => `${x(to)} ${y(value)}`);
  // The first corner comes twice, so that a lone one shows as a dot.
  return corners.length ? `M${corners[0]}L${corners.join(" ")}` : "";
}

/** @type {Series[]} */
export const RATE = [
  { className: "calls", draw: bars, measure: (it) => (it.calls * 1000) / (it.to - it.from) },
  { className: "failed", draw: bars, measure: (it) => (it.failed * 1000) / (it.to - it.from) },
];

/** @type {Series[]} */
export const LATENCY = [
  { className: "latency", draw: line, measure: (it) => it.millis / it.answered },
];

/**
 * @param {string} label
 * @param {Series[]} series
 * @param {(value: number) => string} format
 */
export function plot(label, series, format) {
  const picture = document.createElementNS(SVG, "svg");
  picture.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  picture.setAttribute("preserveAspectRatio", "none");
  picture.ariaHidden = "true";
  const paths = series.map(({ className }) => {
    const path = document.createElementNS(SVG, "path");
    path.classList.add(className);
    return picture.appendChild(path);
  });
  const figure = span("number");
  const element = span("plot", span("label", label), picture, figure);
  /**
   * @param {Interval[]} intervals
   * @param {number} now
   * @param {number | null} current
   */
  function update(intervals, now, current) {
    const points = series.map(({ measure }) =>
      intervals
        .map((interval) => ({ ...interval, value: measure(interval) }))
        .filter(({ value }) => Number.isFinite(value)),
    );
    const peak = Math.max(0, ...points.flat().map(({ value }) => value));
    const start = now - WINDOW_MS;
    /** @type {Scale} */
    const scale = {
      x: (time) => (Math.max(0, time - start) / WINDOW_MS) * WIDTH,
      y: (value) => HEIGHT - (value / (peak || 1)) * (HEIGHT - 2),
    };
    series.forEach(({ draw }, index) => {
      paths[index].setAttribute("d", draw(points[index], scale));
    });
    setText(figure, current === null ? "–" : format(current));
    element.title = peak ? `The peak of the last hour is ${format(peak)}` : "";
  }
  return { element, update };
}
