// Controls that hold other controls. `control` makes each inner one from a schema and a slot.

import { button, fill, h } from "../dom.js";
import * as inputs from "./inputs.js";
import { constants } from "./schema.js";

/** Rows that can be added and removed. `row` makes one from its value and a setter. */
function rows(values, { blank, row, change, noun }) {
  const cells = values.map((value) => ({ value }));
  const changed = () => change(cells.map((cell) => cell.value));
  const add = button(`Add ${noun}`, addOne, { class: "small" });
  const list = h("ul", { class: "rows" }, cells.map(item));

  function item(cell) {
    const set = (value) => {
      cell.value = value;
      changed();
    };
    const remove = () => {
      cells.splice(cells.indexOf(cell), 1);
      element.remove();
      changed();
      add.focus();
    };
    const remover = button("×", remove, { class: "remove", "aria-label": `Remove this ${noun}` });
    const element = h("li", {}, row(cell.value, set), remover);
    return element;
  }

  function addOne() {
    cells.push({ value: blank });
    list.append(item(cells.at(-1)));
    list.lastChild.querySelector("input, select")?.focus();
  }

  return h("div", {}, list, add);
}

export function list(slot, itemSchema, control) {
  const noun = slot.title.toLowerCase().replace(/s$/, "");
  const given = [slot.value ?? []].flat();
  return rows(given.length || !slot.required ? given : [undefined], {
    noun,
    row: (value, set) =>
      control(itemSchema, { columns: slot.columns, name: noun, required: true, value, set }),
    change: (values) => {
      const filled = values.filter((value) => value !== undefined);
      slot.set(filled.length ? filled : undefined);
    },
  });
}

export function map(slot, valueSchema, control) {
  const pair = (entry, set) => {
    const setter = (side) => (part) => set((entry = entry.with(side, part)));
    const key = { name: "Name", fallback: "name", value: entry[0], set: setter(0) };
    const value = { name: "Value", columns: slot.columns, value: entry[1], set: setter(1) };
    const parts = [inputs.scalar(key, [{ type: "string" }]), control(valueSchema, value)];
    return h("div", { class: "pair" }, parts);
  };
  return rows(Object.entries(slot.value ?? {}), {
    noun: "entry",
    blank: [undefined, undefined],
    row: pair,
    change: (entries) => {
      const named = entries.filter(([key]) => key !== undefined);
      slot.set(named.length ? Object.fromEntries(named.map(([k, v]) => [k, v ?? ""])) : undefined);
    },
  });
}

/** One of several records, told apart by the field `tag`. `fields` draws the chosen one. */
export function union(slot, records, tag, fields) {
  const tagsOf = (record) => constants(record.properties[tag]);
  const body = h("div");
  const show = (value) => {
    const record = records.find((each) => tagsOf(each).includes(value?.[tag]));
    fill(body, record && fields(record, { ...slot, value }, [tag]));
  };
  const choose = (chosen) => {
    const value = chosen && { [tag]: chosen };
    slot.set(value);
    show(value);
  };
  const menu = { ...slot, fallback: null, value: slot.value?.[tag], set: choose };
  show(slot.value);
  return h("div", { class: "union" }, inputs.select(menu, () => records.flatMap(tagsOf)), body);
}
