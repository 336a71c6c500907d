// Turns a JSON Schema into a form.
//
// A slot is where a value lives: `value`, `set`, `required`, the default as `fallback`, and the ids
// that tie it to its label and hint. Its `scope` has the table's `columns` and the fields above it
// as `path`. A value is changed only when it is edited.

import { folded, h, hint, notice, prose, smallButton } from "../dom.js";
import { isScalar, typeOf } from "../json.js";
import { fieldName, spaced } from "../words.js";
import { choicesOf } from "./choices.js";
import { formulaBox } from "./formula.js";
import * as groups from "./groups.js";
import * as inputs from "./inputs.js";
import { pluginBox } from "./plugins.js";
import { branches, isGeneral, isOpen, jsonType } from "./schema.js";

// Shown from the start, in this order, after the required fields. The rest are folded until set.
const COMMON = `statistic column group levels value shuffle swap alternative model item score model_a
  model_b winner id features cost positive models metrics baseline require margin by strata split
  track importance clusters terms robust`.split(/\s+/);
const COMMON_INSIDE = "time folds group alpha C n_neighbors params".split(" ");
const FEW = 3;

/** A control for each property of `schema` but those skipped, and any that the value adds. */
export function fields(schema, { value, set, scope }, skipped = []) {
  let current = value ?? {};
  const setter = (name) => (part) => {
    current = { ...current, [name]: part };
    if (part === undefined) delete current[name];
    set(Object.keys(current).length ? current : undefined);
  };
  const isRequired = (name) => Boolean(schema.required?.includes(name));
  const common = scope.path.length ? COMMON_INSIDE : COMMON;
  const rank = (name) => {
    if (isRequired(name)) return -1;
    return common.includes(name) ? common.indexOf(name) : common.length + isGeneral(name);
  };
  const one = (name) =>
    field(name, schema.properties[name], {
      scope,
      value: current[name],
      required: isRequired(name),
      set: setter(name),
    });
  const grid = (some) => some.length > 0 && h("div", { class: "fields" }, some.map(one));

  const names = Object.keys(schema.properties).filter((name) => !skipped.includes(name));
  const strays = Object.keys(current)
    .filter((name) => !Object.hasOwn(schema.properties, name))
    .map((name) => stray(name, setter(name)));
  // With no tag or kind above them, fields that were all folded would leave nothing to see.
  if (!skipped.length || names.length <= FEW) return [strays, grid(names)];
  names.sort((a, b) => rank(a) - rank(b));
  const shown = names.filter((name) => rank(name) < common.length || current[name] !== undefined);
  const rest = names.filter((name) => !shown.includes(name));
  return [strays, grid(shown), rest.length > 0 && folded("More options", grid(rest))];
}

/** A field that was typed as JSON and does not exist. Unseen, it would spoil every run. */
function stray(name, set) {
  const remove = () => {
    element.remove();
    set(undefined);
  };
  const said = notice("warning", `There is no field \`${name}\` here.`);
  const element = h("div", { class: "actions stray" }, said, smallButton(`Remove ${name}`, remove));
  return element;
}

function field(name, schema, slot) {
  const id = inputs.newId();
  const title = fieldName([...slot.scope.path, name]);
  const fallback = schema.default;
  // Null is the same as no value, unless the default is something else.
  const options = branches(schema).filter((each) => each.type !== "null" || fallback != null);
  const value = slot.value === null && fallback == null ? undefined : slot.value;
  const scope = { ...slot.scope, path: [...slot.scope.path, name], about: schema.description };
  const input = control(options, { ...slot, id, title, hint: `${id}-hint`, fallback, value, scope });
  const about = h("p", { class: "hint", id: `${id}-hint` }, prose(schema.description));
  // Hints and refusals call a field by its name in the spec.
  const term = title !== spaced(name) && h("code", { class: "term" }, name);
  const isGroup = input.id !== id && !input.querySelector(`#${id}`);
  const marks = { class: isGroup ? "field wide" : "field", "data-field": name };
  if (isGroup) return h("fieldset", marks, h("legend", {}, title, term), about, input);
  return h("div", marks, h("label", { for: id }, title), term, input, about);
}

function control(options, slot) {
  const { value, scope } = slot;
  const holds = (type) => value === undefined || typeOf(value) === type;
  const [only] = options.length === 1 ? options : [];
  const array = options.findLast((each) => each.type === "array");
  const isItem = (each) => branches(array.items).some((item) => isAlike(item, each));

  if (array && options.every((each) => each === array || each.type === "null" || isItem(each))) {
    const singles = options.filter((each) => each !== array);
    return several(array, singles, slot);
  }
  if (isTyped(options)) {
    if (!isScalar(value)) return inputs.rawJson(slot);
    if (scope.path.at(-1) === "plugin") return pluginBox(slot, options);
    return options[0].format === "formula" ? formulaBox(slot, options) : inputs.box(slot, options);
  }
  if (only?.type === "boolean" && typeof slot.fallback === "boolean" && holds("boolean"))
    return inputs.checkbox(slot);
  if (only?.type === "object") {
    if (!holds("object")) return inputs.rawJson(slot);
    if (only.properties) return h("div", { class: "nested" }, fields(only, slot));
    return groups.map(slot, (entry) =>
      control(branches(only.additionalProperties ?? {}), { ...entry, scope }),
    );
  }
  return groups.oneOf(slot, () => choicesOf(options, scope.columns), drawer(scope));
}

const isAlike = (a, b) => jsonType(a) === jsonType(b) && a.properties === b.properties;

const isTyped = (options) =>
  options.some(isOpen) && options.every((each) => !["object", "array"].includes(each.type));

/** A list. One value alone is sent as it is, if it is among the field's `singles`. */
function several(array, singles, slot) {
  const items = branches(array.items);
  const { value, scope } = slot;
  const isOfLists = items.some((each) => each.type === "array");
  const isList =
    Array.isArray(value) && (!isOfLists || value.every((each) => each === null || Array.isArray(each)));
  const values = isList ? value : value === undefined ? [] : [value];
  const set = (all) => {
    const isSingle = all.length === 1 && singles.some((each) => jsonType(each) === typeOf(all[0]));
    slot.set(isSingle ? all[0] : all.length ? all : undefined);
  };
  if (isTyped(items) && items[0].format !== "formula") {
    return values.every(isScalar) ? groups.boxes({ ...slot, set }, values, items) : inputs.rawJson(slot);
  }
  const isOfColumns = items[0].format === "column";
  const choices = () => choicesOf(items, scope.columns);
  const list = groups.list({ ...slot, set, isOfColumns }, values, choices, drawer(scope));
  // Where the hint gives the empty list a meaning of its own, it can be asked for.
  if (scope.about?.includes("[]")) list.append(groups.emptiness(slot, list));
  return list;
}

/** Draws what `more` a choice takes. */
const drawer =
  (scope) =>
  ({ schema, tag, call }, slot) => {
    if (call) return inputs.parameter(slot, call);
    if (!schema) return inputs.rawJson(slot);
    if (!tag) return control([schema], { ...slot, scope });
    const value = typeof slot.value === "string" ? { [tag]: slot.value } : slot.value;
    const inner = fields(schema, { ...slot, value, scope }, [tag]);
    return h("div", { class: "nested" }, hint(prose(schema.description)), inner);
  };
