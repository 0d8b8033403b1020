// The pipeline as a picture: a card for each operator and table, and the rate on each edge.

import { area } from "./charts.js";
import { svg } from "./elements.js";
import { counted, length, percent, short } from "./figures.js";
import { LABEL_HEIGHT, placeLabels } from "./labels.js";
import { MARGIN, layOut } from "./layout.js";

/** @import { Curve, Point } from "./labels.js" */
/** @import { Box } from "./layout.js" */
/** @import { Edge, Operator, Run, Status, Table } from "./status.js" */

const PADDING = 14;
/** Below this, the picture scrolls rather than shrinks. */
const SMALLEST_SCALE = 0.7;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

/** @type {(name: string, x: number, y: number, text: string) => SVGElement} */
const text = (name, x, y, words) => svg("text", { class: name, x, y }, words);

/**
 * @param {string} words
 * @param {string} font Its weight and size, as in `pictures.css`.
 */
function measure(words, font) {
  if (ruler) ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(ruler?.measureText(words).width ?? 10 * words.length);
}

/** @param {Operator | Table} shown */
const kindOf = (shown) => `${shown.type} ${"role" in shown ? shown.role : "table"}`;

/** @param {Operator | Table} shown */
const cardWidth = (shown) =>
  2 * PADDING + Math.max(measure(shown.name, "600 15px"), measure(`${kindOf(shown)} 888K dead`, "11.5px"));

/** @type {(edge: Edge, rate: string) => string} */
const rateWords = ({ stream }, rate) => `${stream ? `${stream}: ` : ""}${rate}/s`;

/**
 * It has room for any rate, so that the picture stays still while the rates change.
 * @param {Edge} edge
 */
const labelWidth = (edge) => (edge.rate === null ? 0 : 12 + measure(rateWords(edge, "8.88M"), "500 11.5px"));

/**
 * @param {Box[]} boxes Those that an edge leaves, passes and reaches.
 * @returns {Curve[]}
 */
const curvesOf = (boxes) =>
  boxes.flatMap(({ x, y, width }, index) => {
    const to = boxes[index + 1];
    return to ? [{ from: { x: x + width, y }, to }] : [];
  });

/**
 * @param {Edge} edge
 * @param {Curve[]} curves
 * @param {Run} run
 */
function line({ rate }, curves, run) {
  const parts = curves.map(({ from, to }, index) => {
    const bend = (from.x + to.x) / 2;
    return `${index ? "L" : "M"}${from.x},${from.y} C${bend},${from.y} ${bend},${to.y} ${to.x},${to.y}`;
  });
  if (rate === null) return svg("path", { class: "edge lookup", d: parts.join(" ") });
  const width = 2 + 6 * Math.sqrt(rate / Math.max(1, ...run.edges.map((other) => other.rate ?? 0)));
  return svg("path", { class: `edge ${rate ? "flowing" : ""}`, d: parts.join(" "), "stroke-width": width });
}

/**
 * @param {Edge} edge
 * @param {Point} middle
 */
function label(edge, { x, y }) {
  const [{ from, to, stream, rate }, width] = [edge, labelWidth(edge)];
  return svg(
    "g",
    { class: "rate" },
    svg("title", {}, `From ${from}${stream ? ` (${stream})` : ""} to ${to}`),
    svg("rect", { x: x - width / 2, y: y - LABEL_HEIGHT / 2, width, height: LABEL_HEIGHT, rx: 10 }),
    text("", x, y + 4, rateWords(edge, short(rate ?? 0))),
  );
}

/**
 * @param {Operator} operator
 * @param {number} width
 */
function operatorFace({ rates, busy, ended, progress, deadLettered }, width) {
  const reading = progress !== null && progress < 1 ? `${percent(progress)} read` : null;
  return [
    text("figure", PADDING, 70, ended ? "ended" : (reading ?? `${percent(busy)} busy`)),
    deadLettered > 0 && text("dead", width - PADDING, 22, `${short(deadLettered)} dead`),
    area(rates, Math.max(...rates), { x: width - PADDING - 84, y: 54, width: 84, height: 20 }),
  ];
}

/**
 * @param {Table} table
 * @param {number} now
 */
function tableFace({ loaded }, now) {
  const age = loaded && length(Math.max(1, Math.round((now - loaded.time) / 1000)));
  return [loaded && text("figure", PADDING, 70, `${counted(loaded.rows, "row")}, ${age} old`)];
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
 * @param {Operator | Table} shown
 * @param {Box} box
 * @param {Status} status
 */
function card(shown, { x, y, width, height }, status) {
  const word = mark(shown.name, status);
  const kind = `card ${"role" in shown ? shown.role : "table"} ${word ?? ""}`.trim();
  return svg(
    "g",
    { class: kind, "data-name": shown.name, transform: `translate(${x} ${y - height / 2})` },
    svg("rect", { class: "face", width, height, rx: 10 }),
    text("kind", PADDING, 22, kindOf(shown)),
    text("name", PADDING, 43, shown.name),
    ...("role" in shown ? operatorFace(shown, width) : tableFace(shown, status.now)),
    word && svg("rect", { class: "tag", x: width / 2 - 46, y: -10, width: 92, height: 19, rx: 9.5 }),
    word && text("tag", width / 2, 3.5, word),
  );
}

/**
 * @param {Run} run
 * @param {Status} status
 */
export function graph(run, status) {
  const all = [...run.operators, ...run.tables];
  const widths = new Map(all.map((shown) => [shown.name, cardWidth(shown)]));
  const layout = layOut(run, { card: (name) => widths.get(name) ?? 0, label: labelWidth });
  const edges = layout.routes.map(([edge, boxes]) => ({ edge, curves: curvesOf(boxes) }));
  const rated = edges.flatMap(({ edge, curves: [curve] }) =>
    curve && edge.rate !== null ? [{ edge, curve, width: labelWidth(edge) }] : [],
  );
  const middles = placeLabels(
    rated,
    edges.flatMap(({ curves }) => curves),
  );
  const parts = [
    ...edges.map(({ edge, curves }) => line(edge, curves, run)),
    ...rated.map(({ edge, curve }, index) => label(edge, middles[index] ?? curve.from)),
    ...all.map((shown) => {
      const box = layout.cards.get(shown.name);
      return box && card(shown, box, status);
    }),
  ];
  const [width, height] = [layout.width, Math.max(layout.height, ...middles.map(({ y }) => y + MARGIN))];
  const room = document.getElementById("graph")?.clientWidth ?? width;
  const scale = Math.min(1, Math.max(SMALLEST_SCALE, room / width));
  const box = { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: height * scale };
  return svg(
    "svg",
    { ...box, role: "img", "aria-label": "The pipeline's graph. The table below has its numbers." },
    ...parts,
  );
}
