// Small charts. Each starts at zero, and stretches to the box that it is given.

import { svg } from "./elements.js";
import { length } from "./figures.js";

/** @import { Attributes } from "./elements.js" */
/** @import { Checkpoint } from "./status.js" */

const BARS = 60;

/**
 * @param {number[]} values The oldest first.
 * @param {number} top The value at the upper edge.
 * @param {Attributes} box
 */
export function area(values, top, box = {}) {
  const points = values.map((value, index) => {
    const [x, y] = [(100 * index) / Math.max(1, values.length - 1), 98 - (94 * Math.max(0, value)) / (top || 1)];
    return `${x.toFixed(1)},${y.toFixed(1)}`;
  });
  return svg(
    "svg",
    { class: "area", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true", ...box },
    points.length > 1 && svg("polygon", { points: ["0,100", ...points, "100,100"].join(" ") }),
    points.length > 1 && svg("polyline", { points: points.join(" ") }),
  );
}

/**
 * A bar for each, whose darker part is its cut.
 * @param {Checkpoint[]} checkpoints
 */
export function bars(checkpoints) {
  const top = Math.max(...checkpoints.map((checkpoint) => checkpoint.seconds), 0.001);
  const columns = checkpoints.map(({ epoch, seconds, cutSeconds }, index) => {
    const x = BARS - checkpoints.length + index + 0.15;
    /** @type {(name: string, height: number) => SVGElement} */
    const bar = (name, height) => svg("rect", { class: name, x, width: 0.7, y: 100 - height, height });
    const title = svg("title", {}, `Epoch ${epoch} took ${length(seconds)}, its cut ${length(cutSeconds)}`);
    return svg("g", {}, title, bar("all", Math.max(2, (100 * seconds) / top)), bar("cut", (100 * cutSeconds) / top));
  });
  const label = `The longest took ${length(top)}`;
  const box = { class: "bars", viewBox: `0 0 ${BARS} 100`, preserveAspectRatio: "none" };
  return svg("svg", { ...box, role: "img", "aria-label": label }, ...columns);
}
