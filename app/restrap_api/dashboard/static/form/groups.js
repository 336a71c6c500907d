// Controls that hold other controls. `draw` makes each inner one.

import { button, fill, h, smallButton } from "../dom.js";
import { isScalar } from "../json.js";
import { fixed, spoken } from "./choices.js";
import * as inputs from "./inputs.js";

const focusIn = (element) => element.querySelector("input, select")?.focus();

/** The button that removes an item. The focus then goes to `adder`. */
function remover(what, remove, adder) {
  const onclick = () => {
    remove();
    adder.focus();
  };
  return button("×", onclick, { class: "remove", "aria-label": `Remove ${what}` });
}

/** The choice that a value belongs to. An object that fits none is shown as JSON. */
const choiceFor = (value, choices) =>
  choices.find((each) => each.fits(value)) ??
  (isScalar(value) ? fixed(value) : { name: "As typed", more: {} });

/** A menu, and under it whatever more the choice takes. */
export function oneOf(slot, choices, draw) {
  const { fallback, required } = slot;
  const all = choices();
  const body = h("div");
  const show = (value) =>
    fill(body, chosen?.more && draw(chosen.more, { value, set: slot.set, name: chosen.name }));
  const choose = (choice) => {
    chosen = choice;
    slot.set(choice?.start);
    show(choice?.start);
  };
  let chosen = slot.value === undefined ? undefined : choiceFor(slot.value, all);
  const unset = required ? "Choose…" : fallback == null ? "Not set" : `Default (${spoken(fallback)})`;
  const first = h("option", { value: "", disabled: required, selected: true }, unset);
  const menu = inputs.menu(slot, choices, { first, choose, chosen: () => chosen });
  menu.required = Boolean(required);
  show(slot.value);
  return chosen?.more || all.some((each) => each.more) ? h("div", { class: "union" }, menu, body) : menu;
}

/** A list's items, each with its element. One with no value yet is left out of the list. */
function itemsOf(list, set) {
  const items = [];
  // Also numbers the elements as the list will have them, so that a refusal can find its item.
  const values = () => {
    for (const { element } of items) delete element.dataset.field;
    const filled = items.filter(({ value }) => value !== undefined);
    filled.forEach(({ element }, at) => (element.dataset.field = at));
    return filled.map(({ value }) => value);
  };
  const add = (value, make) => {
    const item = { value };
    const change = (next) => {
      item.value = next;
      set(values());
    };
    const remove = () => {
      item.element.remove();
      items.splice(items.indexOf(item), 1);
      set(values());
    };
    items.push(item);
    item.element = make(change, remove);
    return list.appendChild(item.element);
  };
  return { add, values };
}

/** A box for each value or default, and always an empty one at the end. */
export function boxes(slot, values, options) {
  const list = h("ul", { class: "boxes" });
  const items = itemsOf(list, slot.set);
  const defaults = [slot.fallback ?? []].flat();
  const add = (value) =>
    items.add(value, (change) => {
      const at = list.children.length;
      const set = (next) => {
        change(next);
        if (element === list.lastChild) add();
      };
      const named = at ? { name: `${slot.title ?? slot.name} ${at + 1}` } : slot;
      const fallback = defaults[at] ?? (at ? "+" : undefined);
      const element = h("li", {}, inputs.box({ ...named, fallback, value, set }, options));
      return element;
    });
  for (let at = 0; at <= values.length || at < defaults.length; at++) add(values[at]);
  items.values();
  return list;
}

/** Several choices in order: a chip for each plain one, and a block for each that takes more. */
export function list(slot, values, choices, draw) {
  const noun = (slot.title ?? slot.name).toLowerCase().replace(/s$/, "");
  const element = h("ul", { class: "picks" });
  const items = itemsOf(element, slot.set);
  const all = choices();
  const only = all.length === 1 && all[0].more && all[0];
  const adder = only ? smallButton(`Add ${noun}`, () => pick(only)) : addMenu(slot, choices, pick);

  function add(choice, value) {
    return items.add(value, (set, remove) => {
      const cross = remover(only ? `this ${noun}` : choice.name, remove, adder);
      if (!choice.more) return h("li", { class: "chip" }, choice.name, cross);
      const body = draw(choice.more, { value, set, name: noun });
      return h("li", { class: "block" }, h("div", {}, !only && h("strong", {}, choice.name), body), cross);
    });
  }

  function pick(...picked) {
    const taken = new Set(items.values());
    const added = picked
      .filter((each) => each.more || !taken.has(each.start))
      .map((each) => add(each, each.start));
    slot.set(items.values());
    if (added.length) focusIn(added[0]);
  }

  for (const value of values) add(choiceFor(value, all), value);
  if (only && slot.required && !values.length) add(only);
  items.values();
  return h("div", { class: all.some((each) => each.more) && "blocks" }, element, adder);
}

/** A checkbox that asks for the empty list. Adding to `list` clears it. */
export function emptiness({ value, set }, list) {
  const onchange = () => {
    for (const cross of list.querySelectorAll(".remove")) cross.click();
    set(input.checked ? [] : undefined);
  };
  const input = h("input", { type: "checkbox", checked: value?.length === 0, onchange });
  list.addEventListener("change", ({ target }) => (input.checked &&= target === input));
  return h("label", { class: "empty" }, input, "None: []");
}

function addMenu(slot, choices, pick) {
  const every = slot.isOfColumns ? [{ name: "(all columns)" }] : [];
  const choose = (choice) => {
    menu.selectedIndex = 0;
    if (choice) pick(...(every.includes(choice) ? choices().filter((each) => !each.more) : [choice]));
  };
  const menu = inputs.menu(slot, () => [...choices(), ...every], {
    first: h("option", { value: "" }, "Add…"),
    choose,
  });
  // On a closed menu, an arrow or a letter would pick at once whatever it first reached.
  menu.addEventListener("keydown", (event) => {
    if (!/^(Arrow\w+|\S)$/.test(event.key) || event.ctrlKey || event.metaKey || !menu.showPicker) return;
    event.preventDefault();
    menu.showPicker();
  });
  return menu;
}

/** A name with no value yet is sent, so that the server asks for the value. */
const entryOf = ([name, value = ""]) => (name === undefined ? undefined : [name, value]);

/** Names, each with a value. */
export function map(slot, draw) {
  const element = h("ul", { class: "picks" });
  const items = itemsOf(element, (entries) =>
    slot.set(entries.length ? Object.fromEntries(entries) : undefined),
  );
  const adder = smallButton("Add entry", () => focusIn(add([undefined, undefined])));
  const add = (pair) =>
    items.add(entryOf(pair), (set, remove) => {
      const side = (at) => ({ value: pair[at], set: (part) => set(entryOf((pair = pair.with(at, part)))) });
      const name = inputs.box({ name: "Name", fallback: "name", ...side(0) }, [{ type: "string" }]);
      const boxes = h("div", { class: "pair" }, name, draw({ name: "Value", ...side(1) }));
      return h("li", { class: "block" }, boxes, remover("this entry", remove, adder));
    });
  Object.entries(slot.value ?? {}).forEach(add);
  return h("div", { class: "blocks" }, element, adder);
}
