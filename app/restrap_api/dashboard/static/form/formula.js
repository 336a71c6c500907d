// A box for a formula, with the functions and columns that it may use.

import { button, fill, folded, h } from "../dom.js";
import { box } from "./inputs.js";

const functions = await (await fetch("/static/functions.json")).json();
const MOST_COLUMNS = 300;
const KEYWORDS = /^(if|else|and|or|not|in|true|false|True|False)$/;
const OPERATORS = ["where=", "weight=", "==", "!=", "<", ">", "and", "or", "not"];

const column = (name) =>
  /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) && !KEYWORDS.test(name)
    ? name
    : `col("${name.replace(/["\\]/g, "\\$&")}")`;

export function formulaBox(slot, options) {
  const input = box(slot, options);
  const lists = h("div", { class: "offers" });
  const ontoggle = () => fill(lists, offers(slot.scope, input));
  input.classList.add("code");
  return h("div", { class: "formula" }, input, folded("Functions and columns", lists, ontoggle));
}

function offers({ columns, path, about = "" }, input) {
  const offer = (text, before, after = "", title = null) =>
    button(text, () => insert(input, before, after), { title, "aria-label": `Insert ${text}` });
  const calls = (group) =>
    Object.keys(group)
      .sort()
      .map((usage) => offer(usage, usage.replace(/\(.*/, "("), ")", group[usage]));
  const list = (title, buttons) =>
    h("div", { role: "group", "aria-label": title }, h("small", {}, title), buttons);
  // `prepare` works on single rows. Any other formula sums them up.
  const isOfRows = path.includes("prepare");
  const names = [...["truth", "prediction"].filter((name) => about.includes(`\`${name}\``)), ...columns()];
  const operators = OPERATORS.filter((each) => !isOfRows || !/\w=/.test(each));
  const named = names.slice(0, MOST_COLUMNS).map((name) => offer(name, column(name)));
  const conditions = operators.map((each) => offer(each, /\w=/.test(each) ? `, ${each}` : ` ${each} `));
  return [
    list("Columns", named),
    list("Conditions", conditions),
    !isOfRows && list("Over all rows", calls(functions.aggregates)),
    !isOfRows && list("Metrics", calls(functions.metrics)),
    list("For each row", calls({ ...functions.rows, ...(path.includes("derive") && functions.shifts) })),
  ];
}

/** A column takes the selection's place. A function goes around it, with the cursor inside. */
function insert(input, before, after) {
  const { selectionStart: start, selectionEnd: end } = input;
  const inside = after && input.value.slice(start, end);
  const cursor = start + before.length + inside.length;
  input.setRangeText(before + inside + after);
  input.focus();
  input.setSelectionRange(cursor, cursor);
  input.dispatchEvent(new Event("input", { bubbles: true }));
}
