// Turns a JSON Schema into a form.
//
// A slot is where a value lives: `value`, `set`, `required`, the default as `fallback`, the ids
// that tie it to its label and hint, and `columns`. A value is changed only when it is edited.

import { h, prose } from "../dom.js";
import { typeOf } from "../json.js";
import { label } from "../words.js";
import * as groups from "./groups.js";
import * as inputs from "./inputs.js";
import { branches, constants } from "./schema.js";

// Shown from the start, as are the required fields and those with a value. The rest are folded.
const COMMON = new Set(
  `statistic shuffle swap alternative column group levels value by strata positive features models
   metrics margin split track id cost clusters terms robust time folds alpha C n_neighbors`.split(/\s+/),
);
const FEW = 4;
const SCALARS = ["string", "number", "boolean"];
let made = 0;

/** A control for each property of `schema` but those skipped. */
export function fields(schema, { value, set, columns }, skipped = []) {
  let current = value ?? {};
  const setter = (name) => (part) => {
    current = { ...current, [name]: part };
    if (part === undefined) delete current[name];
    set(Object.keys(current).length ? current : undefined);
  };
  const names = ownFirst(Object.keys(schema.properties).filter((name) => !skipped.includes(name)));
  const isRequired = (name) => Boolean(schema.required?.includes(name));
  const isCommon = (name) => isRequired(name) || COMMON.has(name) || current[name] != null;
  const shown = names.length <= FEW ? names : names.filter(isCommon);
  const folded = names.filter((name) => !shown.includes(name));
  const grid = (some) => h("div", { class: "fields" }, some.map(one));
  const one = (name) => {
    const slot = { columns, value: current[name] ?? undefined, required: isRequired(name) };
    return field(name, schema.properties[name], { ...slot, set: setter(name) });
  };
  // With no tag or kind above them, fields that were all folded would leave nothing to see.
  if (!skipped.length) return grid(names);
  return [
    shown.length > 0 && grid(shown),
    folded.length > 0 && h("details", {}, h("summary", {}, "More options"), grid(folded)),
  ];
}

/** Every spec opens with the same general fields, which matter least. */
function ownFirst(names) {
  const general = names.indexOf("timeout_seconds") + 1;
  return [...names.slice(general), ...names.slice(0, general)];
}

function field(name, schema, slot) {
  const id = `field-${++made}`;
  const title = label(name);
  const named = { id, title, hint: `${id}-hint`, fallback: schema.default };
  const input = control(schema, { ...slot, ...named });
  const hint = h("p", { class: "hint", id: named.hint }, prose(schema.description));
  const isGroup = input.id !== id && !input.querySelector(`#${id}`);
  if (isGroup) {
    const attributes = { class: "field wide", "data-field": name };
    return h("fieldset", attributes, h("legend", {}, title), hint, input);
  }
  const wide = input.matches(".code, .union") ? " wide" : "";
  const attributes = { class: `field${wide}`, "data-field": name };
  return h("div", attributes, h("label", { for: id }, title), input, hint);
}

function control(schema, slot) {
  const options = branches(schema);
  const array = options.find((each) => each.type === "array");
  const records = options.filter((each) => each.properties);
  const singles = options.filter((each) => !["array", "object"].includes(each.type));
  if (array) return several(array.items, singles, slot) ?? inputs.rawJson(slot);
  if (choicesOf(options, slot) && holds(slot.value, "string")) return single(options, slot);
  if (records.length) return record(records, slot) ?? inputs.rawJson(slot);
  if (singles.length) return holds(slot.value, ...SCALARS) ? single(singles, slot) : inputs.rawJson(slot);
  if (!holds(slot.value, "object")) return inputs.rawJson(slot);
  return groups.map(slot, options[0].additionalProperties, control);
}

const holds = (value, ...types) => value === undefined || types.includes(typeOf(value));

/** A function that lists the columns or fixed words that a field takes, if it takes no others. */
function choicesOf(options, slot) {
  if (options[0].format === "column") return slot.columns;
  // A metric with parameters, or of one's own, is written in the JSON view.
  const isListed = (each) => constants(each).length || each.pattern || each.properties;
  return constants(options[0]).length > 0 && options.every(isListed) && (() => options.flatMap(constants));
}

function single(options, slot) {
  const choices = choicesOf(options, slot);
  if (choices) return inputs.select(slot, choices);
  const isFlag = options.every((each) => each.type === "boolean");
  return isFlag ? inputs.checkbox(slot) : inputs.scalar(slot, options);
}

function several(itemSchema, singles, slot) {
  const items = branches(itemSchema);
  const values = [slot.value ?? []].flat();
  const choices = choicesOf(items, slot);
  if (choices) return values.every((each) => holds(each, "string")) ? inputs.picker(slot, choices) : null;
  if (items[0].properties || items[0].format === "formula") return groups.list(slot, itemSchema, control);
  return inputs.commaList(slot, singles, items);
}

function record(records, slot) {
  if (!holds(slot.value, "object")) return null;
  const tag = ["method", "type"].find((name) => records.every((each) => each.properties[name]));
  if (!tag) return h("div", { class: "nested" }, fields(records[0], slot));
  return slot.value && !slot.value[tag] ? null : groups.union(slot, records, tag, fields);
}

/** Opens, marks and focuses the field that a refusal names, such as `models[0].alpha`. */
export function pointAt(form, path) {
  for (const marked of form.querySelectorAll(".faulty")) marked.classList.remove("faulty");
  const name = path?.match(/^\w+/)?.[0];
  const found = [...form.querySelectorAll("[data-field]")].find(
    (each) => each.dataset.field === name && !each.parentElement.closest("[data-field]"),
  );
  if (!found) return;
  found.classList.add("faulty");
  found.closest("details")?.setAttribute("open", "");
  found.querySelector("input, select, button")?.focus();
}
