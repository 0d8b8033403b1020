// Asks for the run's status each second, while the page can be seen, and shows it.

import { showSourceTables } from "./database.js";
import { html, place, say, show } from "./elements.js";
import { counted, length } from "./figures.js";
import { graph } from "./graph.js";
import { showLetters } from "./letters.js";
import { checkpoints, operators, splits } from "./tables.js";
import { tiles } from "./tiles.js";
import { credentials, onToken } from "./token.js";

/** @import { Run, Status } from "./status.js" */

const PERIOD_MS = 1000;
const TIMEOUT_MS = 10_000;
const STANDINGS = {
  starting: "Starting",
  ok: "Running",
  warning: "Running, with a warning",
  failing: "Failing",
  stopping: "Stopping",
  gone: "No answer: the run has ended, or is out of reach",
};

/** @param {keyof typeof STANDINGS} standing */
function showStanding(standing) {
  document.body.dataset.standing = standing;
  say("standing", STANDINGS[standing]);
}

/** @param {Status} status */
function problems({ health, now }) {
  return health.problems.map(({ operator, failing, message, since }) => {
    const age = length(Math.max(1, Math.round((now - Date.parse(since)) / 1000)));
    const parts = [html("b", {}, operator), html("span", {}, message), html("small", {}, `for ${age}`)];
    return html("p", { class: failing ? "problem failing" : "problem" }, ...parts);
  });
}

/**
 * Whether some lag has grown in each of the last two stretches of five seconds.
 * @param {Run} run
 */
function isFallingBehind({ history, recent }) {
  return recent.lag.some(({ unit, amount }) => {
    const before = (/** @type {number} */ seconds) =>
      history.at(-1 - seconds)?.lag.find((lag) => lag.unit === unit)?.amount ?? Infinity;
    return amount > before(5) && before(5) > before(10);
  });
}

/**
 * @param {Run} run
 * @param {Status} status
 */
function verdict(run, { health }) {
  const { atWork, bottleneck, recent } = run;
  if (bottleneck) return `the sources are waiting for ${bottleneck}`;
  if (recent.backpressure >= 0.5) return "the sources are waiting for checkpoints";
  if (health.problems.length) return "see the notice above";
  if (isFallingBehind(run)) return "falling behind the sources";
  if (atWork && !recent.read) return "at work on what has been read";
  return recent.read ? "keeping up with the sources" : "nothing is coming in";
}

/**
 * @param {Run} run
 * @param {Status} status
 */
function showRun(run, status) {
  const last = status.checkpoints.at(-1);
  document.title = `${run.name} · tailrace`;
  say("name", run.name);
  say(
    "about",
    `${counted(run.workers, "worker")} · up ${length((status.now - status.started) / 1000)} · tailrace ${status.version}`,
  );
  say("verdict", verdict(run, status));
  say("committed", last ? `the last ${length((status.now - last.time) / 1000)} ago` : "none yet");
  show(place("tiles"), tiles(run));
  show(place("graph"), [graph(run, status)]);
  show(place("operators"), [operators(run.operators)]);
  show(place("splits"), splits(run.operators));
  showSourceTables(run.operators);
  show(place("checkpoints"), checkpoints(status.checkpoints));
  place("unlock").hidden = status.payloads !== "need_token";
  place("withheld").hidden = status.payloads !== "withheld";
}

/**
 * @param {Headers} headers
 * @returns {Promise<Status | null>}
 */
async function ask(headers) {
  try {
    const response = await fetch("status.json", { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const { headers, judge } = credentials();
  const status = await ask(headers);
  judge(status);
  showStanding(status?.health.status ?? "gone");
  if (!status) return;
  show(place("problems"), problems(status));
  place("main").hidden = !status.run;
  if (status.run) showRun(status.run, status);
  showLetters(status);
}

async function keepUp() {
  try {
    if (!document.hidden || !document.body.dataset.standing) await refresh();
  } finally {
    setTimeout(keepUp, PERIOD_MS);
  }
}

onToken(refresh);
keepUp();
