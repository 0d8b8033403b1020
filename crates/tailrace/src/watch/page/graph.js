// The pipeline as a picture: a card for each operator and table, and the rate on each edge.

import { area } from "./charts.js";
import { svg } from "./elements.js";
import { clipped, counted, length, percent, short } from "./figures.js";
import { CARD, layOut } from "./layout.js";

/** @import { Point } from "./layout.js" */
/** @import { Edge, Operator, Run, Status, Table } from "./status.js" */

const PADDING = 14;
/** Below this, the picture scrolls rather than shrinks. */
const SMALLEST_SCALE = 0.7;

/** @type {(name: string, x: number, y: number, text: string) => SVGElement} */
const text = (name, x, y, words) => svg("text", { class: name, x, y }, words);

/**
 * @param {[Edge, Point[]]} route
 * @param {Run} run
 */
function edge([{ from, to, stream, rate }, points], run) {
  let path = "";
  const middles = points.slice(1).map(({ x, y }, index) => {
    const start = { x: (points[index]?.x ?? 0) + CARD.width, y: points[index]?.y ?? 0 };
    const bend = (start.x + x) / 2;
    path += `${index ? "L" : "M"}${start.x},${start.y} C${bend},${start.y} ${bend},${y} ${x},${y} `;
    return { x: bend, y: (start.y + y) / 2 };
  });
  if (rate === null) return { line: svg("path", { class: "edge lookup", d: path }), label: null };

  const fastest = Math.max(1, ...run.edges.map((other) => other.rate ?? 0));
  const line = svg("path", {
    class: `edge ${rate ? "flowing" : ""}`,
    d: path,
    "stroke-width": 2 + 6 * Math.sqrt(rate / fastest),
  });
  const { x, y } = middles[0] ?? { x: 0, y: 0 };
  const words = `${stream ? `${clipped(stream, 7)} ` : ""}${short(rate)}/s`;
  const width = 16 + 6.6 * words.length;
  const label = svg(
    "g",
    { class: "rate" },
    svg("title", {}, `From ${from}${stream ? `.${stream}` : ""} to ${to}`),
    svg("rect", { x: x - width / 2, y: y - 10, width, height: 20, rx: 10 }),
    text("", x, y + 4, words),
  );
  return { line, label };
}

/** @param {Operator} operator */
function operatorFace({ role, type, rates, busy, ended, progress, deadLettered }) {
  const reading = progress !== null && progress < 1 ? `${percent(progress)} read` : null;
  const box = { x: CARD.width - PADDING - 84, y: 54, width: 84, height: 20 };
  return [
    text("kind", PADDING, 22, `${clipped(type, 14)} ${role}`),
    text("figure", PADDING, 70, ended ? "ended" : (reading ?? `${percent(busy)} busy`)),
    deadLettered > 0 && text("dead", CARD.width - PADDING, 22, `${short(deadLettered)} dead`),
    area(rates, Math.max(...rates), box),
  ];
}

/**
 * @param {Table} table
 * @param {number} now
 */
function tableFace({ type, loaded }, now) {
  const age = loaded && length(Math.max(1, Math.round((now - loaded.time) / 1000)));
  return [
    text("kind", PADDING, 22, `${clipped(type, 14)} table`),
    loaded && text("figure", PADDING, 70, `${counted(loaded.rows, "row")}, ${age} old`),
  ];
}

/**
 * The one word that a card is marked with, if any.
 * @param {string} name
 * @param {Status} status
 */
function mark(name, { health, run }) {
  const problems = health.problems.filter(({ operator }) => operator === name);
  if (problems.some(({ failing }) => failing)) return "failing";
  if (run?.bottleneck === name) return "bottleneck";
  return problems.length ? "warning" : null;
}

/**
 * @param {Run} run
 * @param {Status} status
 */
export function graph(run, status) {
  const { width, height, cards, routes } = layOut(run);
  const edges = routes.map((route) => edge(route, run));
  const drawn = [...run.operators, ...run.tables].map((shown) => {
    const [{ x, y }, word] = [cards.get(shown.name) ?? { x: 0, y: 0 }, mark(shown.name, status)];
    const kind = `card ${"role" in shown ? shown.role : "table"} ${word ?? ""}`.trim();
    return svg(
      "g",
      { class: kind, "data-name": shown.name, transform: `translate(${x} ${y - CARD.height / 2})` },
      svg("title", {}, shown.name),
      svg("rect", { class: "face", ...CARD, rx: 10 }),
      text("name", PADDING, 43, clipped(shown.name, 20)),
      ...("role" in shown ? operatorFace(shown) : tableFace(shown, status.now)),
      word && svg("rect", { class: "tag", x: CARD.width / 2 - 46, y: -10, width: 92, height: 19, rx: 9.5 }),
      word && text("tag", CARD.width / 2, 3.5, word),
    );
  });
  const room = document.getElementById("graph")?.clientWidth ?? width;
  const scale = Math.min(1, Math.max(SMALLEST_SCALE, room / width));
  const box = { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: height * scale };
  const parts = [...edges.map(({ line }) => line), ...edges.map(({ label }) => label), ...drawn];
  return svg(
    "svg",
    { ...box, role: "img", "aria-label": "The pipeline's graph. The table below has its numbers." },
    ...parts,
  );
}
