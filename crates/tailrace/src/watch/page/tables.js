// The exact numbers: of each operator, and of the last checkpoints.

import { bars } from "./charts.js";
import { html } from "./elements.js";
import { backlog, clock, counted, instant, length, percent, size, whole } from "./figures.js";

/** @import { Checkpoint, Operator } from "./status.js" */
/**
 * A title, and a row's cell or null for nothing to say.
 * @template T
 * @typedef {[string, (row: T) => string | Node | null]} Column
 */

const LISTED_CHECKPOINTS = 5;

/** @param {number | null} count */
const unlessNone = (count) => (count ? whole(count) : null);

/** @type {Column<Operator>[]} */
const OPERATORS = [
  ["Operator", ({ name }) => html("div", { class: "operator" }, name)],
  ["In", (operator) => whole(operator.in)],
  ["Out", ({ out }) => whole(out)],
  ["Dead letters", ({ deadLettered }) => html("span", { class: deadLettered ? "dead" : "none" }, whole(deadLettered))],
  ["Skipped", ({ skipped }) => unlessNone(skipped)],
  ["Late", ({ late }) => unlessNone(late)],
  ["Busy", ({ busy }) => html("span", {}, percent(busy), html("progress", { value: busy, "aria-hidden": "true" }))],
  ["Lag", ({ lag }) => (lag === null ? null : backlog(lag))],
  ["Log held", ({ retainedLogBytes }) => (retainedLogBytes === null ? null : size(retainedLogBytes))],
  ["State in memory", ({ stateBytes }) => (stateBytes ? size(stateBytes) : null)],
  ["State on disk", ({ stateDiskBytes }) => (stateDiskBytes ? size(stateDiskBytes) : null)],
  ["Buffered rows", ({ buffer }) => (buffer ? whole(buffer.rows) : null)],
  ["Buffer", ({ buffer }) => (buffer ? `${size(buffer.bytes)} of ${size(buffer.limitBytes)}` : null)],
  ["Watermark (UTC)", ({ watermark }) => (watermark === null ? null : instant(watermark))],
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
export function table(columns, rows) {
  const shown = columns.filter(([, cell]) => rows.some((row) => cell(row) !== null));
  const line = (/** @type {T} */ row) =>
    html("tr", {}, ...shown.map(([, cell]) => html("td", {}, cell(row) ?? html("span", { class: "none" }, "–"))));
  const titles = shown.map(([title]) => html("th", { scope: "col" }, title));
  return html("table", {}, html("thead", {}, html("tr", {}, ...titles)), html("tbody", {}, ...rows.map(line)));
}

/** @param {Operator[]} all */
export const operators = (all) => table(OPERATORS, all);

/**
 * What each watermark waits for. It is no column of the table, since paths need the page's whole width.
 * @param {Operator[]} all
 */
export function splits(all) {
  return all.flatMap(({ name, splits }) => {
    if (!splits) return [];
    const { active, slowest, idle } = splits;
    const which = slowest ? `${active > 1 ? ", of which the slowest is" : ":"} ${slowest}` : "";
    return html(
      "div",
      { class: "splits" },
      html("p", {}, "The watermark of ", html("b", {}, name), ` has ${counted(active, "active split")}${which}`),
      idle.length > 0 && html("p", { class: "idle" }, `Idle: ${idle.join(", ")}`),
    );
  });
}

/** @param {Checkpoint[]} recent */
export const checkpoints = (recent) => [bars(recent), table(CHECKPOINTS, recent.slice(-LISTED_CHECKPOINTS).reverse())];
