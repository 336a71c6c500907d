// The spec, as a form or as JSON.

import { startJob } from "../api.js";
import { byId, fill, h, prose, reporting } from "../dom.js";
import { fields, pointAt } from "../form/fields.js";
import { select } from "../form/inputs.js";
import { kinds, specSchema } from "../form/schema.js";
import { parse, typeOf } from "../json.js";
import { inOrder, kindName } from "../words.js";

const json = byId("spec-json");
const trouble = byId("spec-trouble");
const drafts = new Map();
let kind = "bootstrap";
let table = {};
let tableColumns = [];

const draft = () => drafts.get(kind) ?? {};
const spec = () => ({ kind, ...draft(), ...table });

/** `source` is `{dataset}` or `{data}`. What has been typed so far is kept. */
export function useTable(source, columns) {
  [table, tableColumns] = [source, columns];
  byId("analysis").hidden = false;
  show(false);
}

export function forgetTable() {
  byId("analysis").hidden = true;
}

export function edit({ kind: chosen, dataset, data, ...rest }) {
  if (!kinds.includes(chosen)) throw new Error(`\`kind\` must be one of ${kinds.join(", ")}.`);
  kind = chosen;
  drafts.set(kind, rest);
  if (dataset || data) table = dataset ? { dataset } : { data };
}

function show(asJson) {
  json.hidden = !asJson;
  byId("as-json").setAttribute("aria-pressed", asJson);
  byId("as-form").setAttribute("aria-pressed", !asJson);
  json.value = asJson ? JSON.stringify(spec(), null, 2) : "";
  fill(byId("spec-fields"), !asJson && form());
  fill(trouble);
}

function form() {
  const about = h("p", { class: "hint", id: "kind-hint" });
  const body = h("div");
  const draw = () => {
    const slot = { value: draft(), set: keep, columns };
    fill(about, prose(specSchema(kind).description));
    fill(body, fields(specSchema(kind), slot, ["kind", "dataset", "data"]));
    fill(trouble);
  };
  const set = (chosen) => {
    kind = chosen;
    draw();
  };
  const slot = { id: "kind", hint: "kind-hint", value: kind, required: true, set };
  const menu = select(slot, () => inOrder(kinds), kindName);
  draw();
  return [h("div", { class: "field kind" }, h("label", { for: "kind" }, "Analysis"), menu, about), body];
}

const keep = (value) => drafts.set(kind, value);

/** Asked for anew as a picker opens, since `prepare` may have derived more. */
const columns = () => [
  ...new Set([...tableColumns, ...Object.keys(draft().prepare?.derive ?? {})]),
];

function readJson() {
  const typed = parse(json.value);
  if (typeOf(typed) !== "object") throw new Error("A spec is a JSON object with a `kind`.");
  return typed;
}

async function run() {
  byId("run").disabled = true;
  try {
    await startJob(json.hidden ? JSON.stringify(spec()) : json.value);
  } catch (problem) {
    pointAt(byId("spec-form"), problem.field);
    throw problem;
  } finally {
    byId("run").disabled = false;
  }
}

byId("as-json").addEventListener("click", () => json.hidden && show(true));
byId("as-form").addEventListener("click", () =>
  reporting(trouble, () => {
    if (json.hidden) return;
    edit(readJson());
    show(false);
  }),
);
byId("spec-form").addEventListener("submit", (event) => {
  event.preventDefault();
  reporting(trouble, run);
});
