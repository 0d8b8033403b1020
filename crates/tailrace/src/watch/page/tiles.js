// The four numbers that say how the whole pipeline is doing, each over its last two minutes.

import { area } from "./charts.js";
import { html } from "./elements.js";
import { length, percent, short } from "./figures.js";

/** @import { Flow, Run } from "./status.js" */

/**
 * @param {Run} run
 * @param {{ title: string, key: keyof Flow, unit: string, worded: (value: number) => string, top?: number }} tile
 */
function tile(run, { title, key, unit, worded, top }) {
  const [value, values] = [run.recent[key], run.history.map((flow) => flow[key] ?? 0)];
  const highest = Math.max(0, ...values);
  return html(
    "section",
    { class: `tile ${key}` },
    html("h2", {}, title, highest > 0 && html("small", {}, `peak ${worded(highest)} in ${length(values.length)}`)),
    html(
      "p",
      {},
      html("strong", {}, value === null ? "–" : worded(value)),
      value === null ? "no source tells it" : unit,
    ),
    area(value === null ? [] : values, top ?? highest),
  );
}

/** @param {Run} run */
export function tiles(run) {
  return [
    tile(run, { title: "Read", key: "read", unit: "records a second", worded: short }),
    tile(run, { title: "Written", key: "written", unit: "records a second", worded: short }),
    run.recent.lag === null && run.recent.eventLag !== null
      ? tile(run, { title: "Lag", key: "eventLag", unit: "of the watermark", worded: length })
      : tile(run, { title: "Lag", key: "lag", unit: "yet to be read", worded: short }),
    tile(run, { title: "Backpressure", key: "backpressure", unit: "of the time", worded: percent, top: 1 }),
  ];
}
