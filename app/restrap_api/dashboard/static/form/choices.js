// The choices that a menu offers for a union of schemas.
//
// A choice has a `name`, the value that it `start`s with, and `fits`, which knows its values. One
// that takes more than the pick has `more`: the `schema` to fill in, under a `tag` or in a `call`.

import { typeOf } from "../json.js";
import { spaced } from "../words.js";
import { callables, constants, jsonType } from "./schema.js";

const WORDS = new Map([
  [true, "yes"],
  [false, "no"],
  [null, "none"],
]);
const TYPES = { number: "A number", string: "Text", array: "A list", object: "One for each name" };

export const spoken = (value) =>
  WORDS.get(value) ?? (typeof value === "string" ? value : JSON.stringify(value));

export const fixed = (value) => ({ name: spoken(value), start: value, fits: (other) => other === value });

export function choicesOf(options, columns) {
  const records = options.filter((each) => each.properties);
  const isTag = (name) => records.length > 1 && records.every((each) => each.properties[name]);
  const tag = ["method", "type"].find(isTag);
  const tagsOf = (record) => constants(record.properties[tag]);
  const tags = tag ? records.flatMap(tagsOf) : [];
  return options.flatMap((schema) => {
    if (schema.format === "column") return columns().map(fixed);
    if (schema.type === "boolean") return [true, false].map(fixed);
    if (schema.type === "null") return fixed(null);
    // A word that is also a tag is short for that record, with its defaults.
    const words = constants(schema);
    if (words.length) return words.filter((word) => !tags.includes(word)).map(fixed);
    if (callables(schema).length) return callables(schema).map(called);
    if (tag && schema.properties) return tagsOf(schema).map((word) => tagged(schema, tag, word));
    return open(schema);
  });
}

const called = (call) => ({
  name: `${call}(…)`,
  start: `${call}()`,
  fits: (value) => typeof value === "string" && value.startsWith(`${call}(`) && value.endsWith(")"),
  more: { call },
});

const tagged = (schema, tag, word) => ({
  name: word,
  start: { [tag]: word },
  fits: (value) => value === word || value?.[tag] === word,
  more: { schema, tag },
});

const open = (schema) => ({
  name: schema.properties ? spaced(schema.title) : TYPES[jsonType(schema)],
  fits: (value) => typeOf(value) === jsonType(schema),
  more: { schema },
});
