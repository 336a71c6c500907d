// A table's rows, as they were read.

import { getExact } from "./api.js";
import { h, hint, notice, scroller } from "./dom.js";
import { counted } from "./words.js";

const MOST_COLUMNS = 200;
const LONGEST_CELL = 200;

export const fetchRows = (id, offset, limit) =>
  getExact(`/v1/datasets/${id}/rows?format=json&offset=${offset}&limit=${limit}`);

export function rowTable({ columns, warnings = [] }, rows) {
  const shown = columns.slice(0, MOST_COLUMNS);
  const line = (row) => shown.map((each) => cell(row[each.name], each));
  const more = columns.length - shown.length;
  return [
    scroller("Rows", "read", shown.map(heading), rows.map(line)),
    more > 0 && hint(`${counted(more, "more column")} not shown.`),
    warnings.map((warning) => notice("warning", warning.message)),
  ];
}

function heading({ name, type, missing, doubt }) {
  const facts = [doubt ? "in doubt" : type, missing > 0 && `${missing.toLocaleString("en")} missing`];
  const about = h("small", {}, facts.filter(Boolean).join(", "));
  return h("th", { scope: "col", class: type }, h("strong", {}, name), about);
}

function cell(value, { type }) {
  if (value == null) return h("td", { class: `${type} gap` }, "missing");
  const text = typeof value === "string" ? value.slice(0, LONGEST_CELL) : JSON.stringify(value);
  return h("td", { class: type, title: text }, text);
}
