// The last dead letters, the newest first.

import { html, place, show } from "./elements.js";
import { clock, instant } from "./figures.js";

/** @import { DeadLetter } from "./status.js" */

/** @param {DeadLetter} letter */
function item({ time, operator, position, error, payload, isBase64, truncated }) {
  const notes = [isBase64 && "in base64", truncated && "cut short"].filter(Boolean).join(", ");
  return html(
    "li",
    {},
    html(
      "p",
      { class: "where" },
      html("b", {}, operator),
      html("span", {}, position),
      payload !== null && notes && html("i", {}, notes),
      html("time", { title: `${instant(time)} UTC` }, clock(time)),
    ),
    html("p", { class: "why" }, error),
    payload !== null && html("pre", {}, payload),
  );
}

/** @param {DeadLetter[]} letters */
export function showLetters(letters) {
  const [list, selection] = [place("letters"), getSelection()];
  // New ones would push away what somebody is reading or copying.
  const isInUse = list.scrollTop > 0 || (selection?.isCollapsed === false && list.contains(selection.anchorNode));
  if (!isInUse) show(list, letters.length ? letters.map(item) : [html("li", { class: "empty" }, "None in this run")]);
}
