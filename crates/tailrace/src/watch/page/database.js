// How far the sources that follow a database have come with each of its tables.

import { html, place, say, show } from "./elements.js";
import { counted, percent, whole } from "./figures.js";
import { table } from "./tables.js";

/** @import { Operator, TableProgress } from "./status.js" */
/** @import { Column } from "./tables.js" */
/** @typedef {TableProgress & { source: string | null }} Row It names its source if there are several. */

/** The rest are found by name. */
const LISTED = 100;
/** In the order of the list, which begins with what needs attention. */
const PHASES = ["skipped", "copying", "waiting", "following"];

const filter = /** @type {HTMLInputElement} */ (place("table-filter"));
/** @type {Row[]} */
let rows = [];

/** @param {Row} row */
function copied({ phase, copiedRows, estimatedRows }) {
  if (phase === "skipped") return null;
  if (phase === "following" || !estimatedRows) return copiedRows || phase === "copying" ? whole(copiedRows) : null;
  // An estimate may be too low, and the copy is not done until its phase says so.
  const share = Math.min(0.99, copiedRows / estimatedRows);
  const bar = html("progress", { value: share, "aria-label": percent(share) });
  return html("span", {}, `${whole(copiedRows)} of about ${whole(estimatedRows)}`, bar);
}

/** @type {Column<Row>[]} */
const COLUMNS = [
  ["Table", ({ name }) => html("div", { class: "operator" }, name)],
  ["Source", ({ source }) => source],
  ["Phase", ({ phase }) => html("span", { class: `phase ${phase}` }, phase)],
  ["Rows copied", copied],
  ["Changes", ({ phase, changes }) => (phase === "skipped" ? null : whole(changes))],
];

function showRows() {
  const words = filter.value.trim().toLowerCase();
  const found = rows.filter(({ name }) => name.toLowerCase().includes(words));
  show(place("source-tables"), [table(COLUMNS, found.slice(0, LISTED))]);
  const more = `${counted(found.length - LISTED, "more table")}. Type a part of a name to find one.`;
  place("unlisted").hidden = found.length > 0 && found.length <= LISTED;
  say("unlisted", found.length ? more : "No table has that in its name.");
}

/** @param {Operator[]} operators */
export function showSourceTables(operators) {
  const sources = operators.filter(({ tables }) => tables.length);
  rows = sources.flatMap(({ name, tables }) => tables.map((it) => ({ ...it, source: sources[1] ? name : null })));
  rows.sort((one, other) => PHASES.indexOf(one.phase) - PHASES.indexOf(other.phase));
  const counts = PHASES.flatMap((phase) => {
    const count = rows.filter((row) => row.phase === phase).length;
    return count ? `${whole(count)} ${phase}` : [];
  });
  place("database").hidden = !rows.length;
  say("phases", counts.join(", "));
  showRows();
}

filter.addEventListener("input", showRows);
