// Controls for plain values. Each shows `value`, and calls `set` with a new one or undefined.

import { h } from "../dom.js";
import { attempt, typeOf } from "../json.js";
import { spoken } from "./choices.js";
import { constants, isOpen, jsonType } from "./schema.js";

// A menu lists this many at once, and the rest when it is reached. A table can be very wide.
const FIRST_LISTED = 300;
let made = 0;

export const newId = () => `field-${++made}`;

const accepts = (options, value) => options.some((each) => jsonType(each) === typeOf(value));
const takesText = (options) => options.some((each) => each.type === "string" && isOpen(each));

export function textBox({ id, hint, name, fallback }, text, oninput, attributes = {}) {
  return h("input", {
    id,
    value: text,
    placeholder: fallback == null ? null : spoken(fallback),
    spellcheck: "false",
    autocomplete: "off",
    autocapitalize: "off",
    "aria-label": name,
    "aria-describedby": hint,
    oninput: ({ target }) => oninput(target.value.trim(), target),
    ...attributes,
  });
}

/** `1,5` and `.5` as JSON writes them. `1,500` could be either of two numbers, so it is left. */
function numeral(text) {
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) return text;
  return text
    .replace(",", ".")
    .replace(/^\+/, "")
    .replace(/^(-?)\./, "$10.");
}

/** `5` is a number where one is allowed, and `"5"` is then the text. */
function read(text, options) {
  if (options.every((each) => each.type === "string")) return text;
  // Where text would do too, `+1` may be a class's name, but `1,5` is still a decimal.
  const isAsTyped = takesText(options) && !text.includes(",");
  const value = text === "none" ? null : attempt(isAsTyped ? text : numeral(text));
  return accepts(options, value) ? value : text;
}

function spelled(value, options) {
  if (value === undefined) return "";
  if (value === null) return "none";
  return typeof value === "string" && read(value, options) === value ? value : JSON.stringify(value);
}

/** One typed value. A comma never makes it two. */
export function box(slot, options) {
  const words = options.flatMap((each) => (each.type === "null" ? "none" : constants(each)));
  const list = words.length > 0 && newId();
  const advice = `Type ${["one number, such as 1500 or 1.5", ...words].join(", or ")}.`;
  const oninput = (text, input) => {
    const value = text ? read(text, options) : undefined;
    const isStray = typeof value === "string" && !takesText(options) && !words.includes(value);
    input.setCustomValidity(isStray ? advice : "");
    slot.set(value);
  };
  const onchange = ({ target }) => (target.value &&= spelled(read(target.value.trim(), options), options));
  const input = textBox(slot, spelled(slot.value, options), oninput, { list, onchange });
  const suggestions = words.map((value) => h("option", { value }));
  return list ? h("div", {}, input, h("datalist", { id: list }, suggestions)) : input;
}

/** The parameter of a name such as `pinball(0.9)`. */
export function parameter(slot, call) {
  const set = (text) => slot.set(`${call}(${numeral(text)})`);
  const named = { name: `Parameter of ${call}` };
  return textBox(named, slot.value.slice(call.length + 1, -1), set, { required: true });
}

/** For a value, typed as JSON, that the schema does not allow. It is kept until it is mended. */
export function rawJson(slot) {
  const oninput = (text, input) => {
    const value = attempt(text);
    input.setCustomValidity(text && value === undefined ? "This is not JSON." : "");
    slot.set(value);
  };
  return textBox(slot, JSON.stringify(slot.value), oninput, { class: "code" });
}

export function checkbox({ id, hint, value, fallback, set }) {
  const onchange = ({ target }) => set(target.checked === fallback ? undefined : target.checked);
  const checked = value ?? fallback;
  return h("input", { id, type: "checkbox", checked, onchange, "aria-describedby": hint });
}

/** A menu of `choices()`, which is asked again on focus, since the columns can change. */
export function menu({ id, hint, name }, choices, { first, chosen, choose }) {
  let listed = [];
  const onchange = () => choose(listed[element.selectedIndex - 1]);
  const onfocus = () => list(Infinity);
  const element = h("select", { id, onchange, onfocus, "aria-label": name, "aria-describedby": hint }, first);

  function list(most) {
    const all = choices().slice(0, most);
    const current = chosen?.();
    // A value that is not among the choices is kept, so that the server can say what is wrong.
    if (current && !all.some((each) => each.name === current.name)) all.push(current);
    if (all.length === listed.length && all.every((each, at) => each.name === listed[at].name)) return;
    listed = all;
    element.replaceChildren(first);
    for (const { name } of all) element.add(new Option(name));
    element.selectedIndex = all.findIndex((each) => each.name === current?.name) + 1;
  }

  list(FIRST_LISTED);
  return element;
}
