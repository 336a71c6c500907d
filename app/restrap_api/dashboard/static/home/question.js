// The spec, as a form or as JSON. Either way, its table is the one that the page shows.

import { startJob } from "../api.js";
import { byId, fill, h, keepInAddress, onSubmit, prose, reporting, smallButton } from "../dom.js";
import { clearFaults, pointAt } from "../form/faults.js";
import { fields } from "../form/fields.js";
import { kinds, specSchema } from "../form/schema.js";
import { attempt, parse, typeOf } from "../json.js";
import { keepDraft } from "../session.js";
import { inOrder, kindName, question } from "../words.js";
import { table, useSource } from "./table.js";

const [form, json, trouble] = ["spec-form", "spec-json", "spec-trouble"].map(byId);
// What has been filled in for each kind, and the `text` of the JSON view while that is open.
const BLANK = { kind: undefined, specs: {}, text: undefined };
let draft = { ...BLANK };

const isJson = () => draft.text !== undefined;
const filled = () => draft.specs[draft.kind];
const spec = () => ({ kind: draft.kind, ...filled(), ...table.source });
const pretty = (value) => JSON.stringify(value, null, 2);
const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** A spec in three parts. Its `source` is undefined if it names no table. */
export function apart({ kind, dataset, data, ...rest }) {
  return { kind, rest, source: dataset ? { dataset } : data ? { data } : undefined };
}

/** Opens the form, or the JSON view, as `given` has it. A refusal is shown at its field. */
export async function begin({ source = {}, ...given }, refusal) {
  draft = { ...draft, ...given };
  if (!kinds.includes(draft.kind)) draft.kind = undefined;
  await useSource(source);
  table.addEventListener("change", followTable);
  followTable();
  if (refusal) pointAt(form, refusal.field, refusal.detail);
}

/** The draft outlives a reload, and the address names its table and its kind. */
function keep() {
  keepDraft({ ...draft, source: table.source });
  keepInAddress({ dataset: table.source.dataset, kind: draft.kind });
}

const followTable = () => redraw(isJson() ? { text: withTable(draft.text) } : {});

/** The text, naming the page's table. It is otherwise left as typed, even if that is not yet JSON. */
function withTable(text) {
  const { dataset } = table.source;
  const typed = attempt(text);
  if (typeOf(typed) !== "object")
    return dataset ? text.replace(/(?<="dataset"\s*:\s*")[^"]*/, dataset) : text;
  const { kind, rest, source = {} } = apart(typed);
  return isSame(source, table.source) ? text : pretty({ kind, ...rest, ...table.source });
}

function redraw(changes) {
  draft = { ...draft, ...changes };
  json.hidden = !isJson();
  byId("as-json").setAttribute("aria-pressed", isJson());
  byId("as-form").setAttribute("aria-pressed", !isJson());
  if (json.value !== (draft.text ?? "")) json.value = draft.text ?? "";
  fill(byId("spec-fields"), !isJson() && questionFields());
  fill(trouble);
  keep();
}

function questionFields() {
  const about = h("p", { class: "hint", id: "kind-hint" });
  const body = h("div");
  const set = (value) => {
    draft.specs = { ...draft.specs, [draft.kind]: value };
    keep();
  };
  // Asked for anew as a menu opens, since `prepare` may have derived more.
  const columns = () => [...new Set([...table.columns, ...Object.keys(filled()?.prepare?.derive ?? {})])];
  const draw = () => {
    if (!draft.kind) return;
    const schema = specSchema(draft.kind);
    const purpose = prose(schema.description.replace(/^[^.?]*\? /, ""));
    const slot = { value: filled(), set, scope: { columns, path: [] } };
    fill(about, h("strong", {}, `${kindName(draft.kind)}. `), purpose);
    fill(body, fields(schema, slot, ["kind", "dataset", "data"]));
    fill(trouble);
  };
  const onchange = ({ target }) => {
    draft.kind = target.value;
    draw();
    keep();
  };
  const menu = h(
    "select",
    { id: "kind", required: true, onchange, "aria-describedby": "kind-hint" },
    h("option", { value: "", disabled: true, selected: !draft.kind }, "Choose a question…"),
    inOrder(kinds).map((kind) => h("option", { value: kind, selected: kind === draft.kind }, question(kind))),
  );
  draw();
  return [
    h("div", { class: "field kind" }, h("label", { for: "kind" }, "What do you want to know?"), menu, about),
    body,
  ];
}

function typedSpec() {
  const typed = parse(draft.text);
  if (typeOf(typed) !== "object") throw new Error("A spec is a JSON object with a `kind`.");
  return typed;
}

function showForm() {
  const { kind, rest } = apart(typedSpec());
  if (kind !== undefined && !kinds.includes(kind))
    throw new Error(`\`kind\` must be one of ${kinds.join(", ")}.`);
  redraw({ kind, specs: { ...draft.specs, [kind]: rest }, text: undefined });
}

async function run() {
  clearFaults(form);
  const sent = isJson() ? { ...typedSpec(), ...table.source } : spec();
  if (!apart(sent).source) throw new Error("Choose a table first: drop a file above, or use a dataset.");
  try {
    // The user's own text is sent if it can be, since an object puts names such as "2024" first.
    await startJob(isJson() && isSame(sent, typedSpec()) ? draft.text : JSON.stringify(sent));
  } catch (problem) {
    if (!pointAt(form, problem.field, problem.message)) throw problem;
  }
}

json.addEventListener("input", () => {
  draft.text = json.value;
  const { source } = apart(attempt(draft.text) ?? {});
  if (source && !isSame(source, table.source)) useSource(source);
  else keep();
});
byId("as-json").addEventListener("click", () => redraw({ text: draft.text ?? pretty(spec()) }));
byId("as-form").addEventListener("click", async () => {
  if (isJson()) await reporting(trouble, showForm);
  if (isJson()) trouble.append(smallButton("Discard the JSON", () => redraw({ text: undefined })));
});
byId("clear").addEventListener("click", () => redraw(BLANK));
onSubmit(form, () => reporting(trouble, run));
