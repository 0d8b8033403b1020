// The exact numbers: of each operator, and of the last checkpoints.

import { bars } from "./charts.js";
import { html } from "./elements.js";
import { clock, instant, length, percent, size, whole } from "./figures.js";

/** @import { Checkpoint, Operator } from "./status.js" */
/**
 * A title, and a row's cell or null for nothing to say.
 * @template T
 * @typedef {[string, (row: T) => string | Node | null]} Column
 */

const LISTED_CHECKPOINTS = 5;

/** @param {number | null} count */
const unlessNone = (count) => (count ? whole(count) : null);

/** @param {Operator} operator */
function splits({ splits }) {
  if (!splits) return null;
  const slowest = splits.active > 1 && splits.slowest ? `, slowest ${splits.slowest}` : "";
  const idle = splits.idle.length ? `; idle: ${splits.idle.join(", ")}` : "";
  const words = `${whole(splits.active)} active${slowest}${idle}`;
  return html("span", { class: "splits", title: words }, words);
}

/** @type {Column<Operator>[]} */
const OPERATORS = [
  ["Operator", ({ name }) => name],
  ["In", (operator) => whole(operator.in)],
  ["Out", ({ out }) => whole(out)],
  ["Dead letters", ({ deadLettered }) => html("span", { class: deadLettered ? "dead" : "none" }, whole(deadLettered))],
  ["Skipped", ({ skipped }) => unlessNone(skipped)],
  ["Late", ({ late }) => unlessNone(late)],
  ["Busy", ({ busy }) => html("span", {}, percent(busy), html("progress", { value: busy, "aria-hidden": "true" }))],
  ["Lag", ({ lag }) => (lag === null ? null : whole(lag))],
  ["State", ({ stateBytes }) => (stateBytes ? size(stateBytes) : null)],
  ["Watermark (UTC)", ({ watermark }) => (watermark === null ? null : instant(watermark))],
  ["Splits", splits],
];

/** @type {Column<Checkpoint>[]} */
const CHECKPOINTS = [
  ["Epoch", ({ epoch }) => String(epoch)],
  ["At (UTC)", ({ time }) => clock(time)],
  ["Took", ({ seconds }) => length(seconds)],
  ["Sources paused", ({ cutSeconds }) => length(cutSeconds)],
  ["Saved", ({ bytes }) => (bytes ? size(bytes) : null)],
];

/**
 * A column with nothing to say of any row is left out.
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 */
function table(columns, rows) {
  const shown = columns.filter(([, cell]) => rows.some((row) => cell(row) !== null));
  const line = (/** @type {T} */ row) =>
    html("tr", {}, ...shown.map(([, cell]) => html("td", {}, cell(row) ?? html("span", { class: "none" }, "–"))));
  const titles = shown.map(([title]) => html("th", { scope: "col" }, title));
  return html("table", {}, html("thead", {}, html("tr", {}, ...titles)), html("tbody", {}, ...rows.map(line)));
}

/** @param {Operator[]} all */
export const operators = (all) => table(OPERATORS, all);

/** @param {Checkpoint[]} recent */
export const checkpoints = (recent) => [bars(recent), table(CHECKPOINTS, recent.slice(-LISTED_CHECKPOINTS).reverse())];
