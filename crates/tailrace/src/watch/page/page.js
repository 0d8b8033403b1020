// Asks for the run's status each second, while the page can be seen, and shows it.

import { html, place, say, show } from "./elements.js";
import { counted, length, whole } from "./figures.js";
import { graph } from "./graph.js";
import { showLetters } from "./letters.js";
import { checkpoints, operators } from "./tables.js";
import { tiles } from "./tiles.js";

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

/** It is kept nowhere else, and is asked for again after a reload. */
let token = "";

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

/** @param {Run} run */
function verdict({ bottleneck, recent }) {
  if (bottleneck) return `the sources are waiting for ${bottleneck}`;
  if (recent.backpressure >= 0.5) return "the sources are waiting for checkpoints";
  return recent.read ? "keeping up with the sources" : "nothing is coming in";
}

/**
 * @param {Run} run
 * @param {Status} status
 */
function showRun(run, status) {
  const [last, failed] = [status.checkpoints.at(-1), run.operators.reduce((sum, it) => sum + it.deadLettered, 0)];
  document.title = `${run.name} · tailrace`;
  say("name", run.name);
  say(
    "about",
    `${counted(run.workers, "worker")} · up ${length((status.now - status.started) / 1000)} · tailrace ${status.version}`,
  );
  say("verdict", verdict(run));
  say("committed", last ? `the last ${length((status.now - last.time) / 1000)} ago` : "none yet");
  say("failed", failed ? `${whole(failed)} in this run` : "");
  show(place("tiles"), tiles(run));
  show(place("graph"), [graph(run, status)]);
  show(place("operators"), [operators(run.operators)]);
  show(place("checkpoints"), checkpoints(status.checkpoints));
  showLetters(status.deadLetters);
  place("unlock").hidden = status.payloads !== "need_token";
  place("withheld").hidden = status.payloads !== "withheld";
}

/** @returns {Promise<Status | null>} */
async function ask() {
  try {
    const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
    const response = await fetch("status.json", { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const status = await ask();
  showStanding(status?.health.status ?? "gone");
  if (!status) return;
  show(place("problems"), problems(status));
  place("main").hidden = !status.run;
  if (status.run) showRun(status.run, status);
}

async function keepUp() {
  try {
    if (!document.hidden || !document.body.dataset.standing) await refresh();
  } finally {
    setTimeout(keepUp, PERIOD_MS);
  }
}

const field = /** @type {HTMLInputElement} */ (place("token"));
field.addEventListener("input", () => field.setCustomValidity(""));
place("unlock").addEventListener("submit", async (event) => {
  event.preventDefault();
  token = field.value.trim();
  place("letters").scrollTop = 0;
  if ((await ask())?.payloads === "shown") return refresh();
  token = "";
  field.setCustomValidity("That is not this pipeline's token");
  field.reportValidity();
});
keepUp();
