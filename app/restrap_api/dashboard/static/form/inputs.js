// Controls for plain values. Each shows `value`, and calls `set` with a new one or undefined.

import { button, fill, h } from "../dom.js";
import { attempt, typeOf } from "../json.js";

const jsonType = ({ type }) => (type === "integer" ? "number" : type);
const accepts = (options, value) => options.some((each) => jsonType(each) === typeOf(value));

function textBox({ id, hint, name, fallback }, text, oninput, attributes = {}) {
  const placeholder = fallback == null ? null : [fallback].flat().join(", ");
  return h("input", {
    id,
    value: text,
    placeholder,
    spellcheck: "false",
    autocomplete: "off",
    autocapitalize: "off",
    "aria-label": name,
    "aria-describedby": hint,
    oninput: ({ target }) => oninput(target.value.trim(), target),
    ...attributes,
  });
}

/** `5` is a number where one is allowed, and `"5"` is then the text. */
function read(text, options) {
  const value = attempt(text);
  const onlyText = options.every((each) => each.type === "string");
  return !onlyText && accepts(options, value) ? value : text;
}

const spelled = (value, options) =>
  typeof value === "string" && read(value, options) === value ? value : JSON.stringify(value);

export function scalar(slot, options) {
  const text = slot.value === undefined ? "" : spelled(slot.value, options);
  const code = options[0].format === "formula" && "code";
  return textBox(slot, text, (typed) => slot.set(typed ? read(typed, options) : undefined), {
    class: code,
  });
}

/** Values with commas between. One alone is sent as it is, if the field takes that. */
export function commaList(slot, singles, items) {
  const text = [slot.value ?? []].flat().map((each) => spelled(each, items));
  return textBox(slot, text.join(", "), (typed) => {
    const parts = typed.split(",").map((part) => part.trim()).filter(Boolean);
    const onlyText = items.every((each) => each.type === "string");
    const values = (!onlyText && attempt(`[${typed}]`)) || parts.map((part) => read(part, items));
    if (!values.length) slot.set(undefined);
    else slot.set(values.length === 1 && accepts(singles, values[0]) ? values[0] : values);
  });
}

/** For a value that no other control can show. */
export function rawJson(slot) {
  const oninput = (typed, input) => {
    const value = attempt(typed);
    input.setCustomValidity(typed && value === undefined ? "This is not JSON." : "");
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
function menuOf({ id, hint, name }, choices, { first, named = String, current, choose }) {
  let listed = [];
  const onchange = () => choose(listed[menu.selectedIndex - 1]);
  const attributes = { id, onchange, onfocus: list, "aria-label": name, "aria-describedby": hint };
  const menu = h("select", attributes, first);

  function list() {
    // A value that is not among the choices is kept, so that the server can say what is wrong.
    const all = [...new Set([...choices(), ...[current() ?? []].flat()])];
    if (all.length === listed.length && all.every((each, place) => each === listed[place])) return;
    listed = all;
    fill(menu, first, all.map((each) => h("option", {}, named(each))));
    menu.selectedIndex = all.indexOf(current()) + 1;
  }

  list();
  return menu;
}

export function select(slot, choices, named) {
  let { value } = slot;
  const { fallback, required } = slot;
  const unset = required ? "Choose…" : fallback == null ? "Not set" : `Default (${fallback})`;
  const first = h("option", { value: "", disabled: required }, unset);
  const choose = (choice) => slot.set((value = choice));
  const menu = menuOf(slot, choices, { first, named, choose, current: () => value });
  menu.required = Boolean(required);
  return menu;
}

/** Several of the choices, in the order that they were picked. */
export function picker(slot, choices) {
  let picked = [slot.value ?? []].flat();
  const chips = h("ul", { class: "chips" });
  const first = h("option", { value: "" }, "Add…");
  const menu = menuOf(slot, choices, { first, choose: add, current: () => undefined });
  // On a closed menu, an arrow or a letter would pick at once whatever it first reached.
  menu.addEventListener("keydown", (event) => {
    if (!/^(Arrow\w+|\S)$/.test(event.key) || event.ctrlKey || event.metaKey) return;
    if (!menu.showPicker) return;
    event.preventDefault();
    menu.showPicker();
  });

  function add(choice) {
    menu.selectedIndex = 0;
    if (choice !== undefined && !picked.includes(choice)) change([...picked, choice]);
  }

  function change(next) {
    picked = next;
    slot.set(picked.length ? picked : undefined);
    show();
    menu.focus();
  }

  function show() {
    const chip = (choice) => {
      const remove = () => change(picked.filter((each) => each !== choice));
      return h("li", {}, choice, button("×", remove, { "aria-label": `Remove ${choice}` }));
    };
    fill(chips, picked.map(chip));
  }

  show();
  return h("div", { class: "picker" }, menu, chips);
}
