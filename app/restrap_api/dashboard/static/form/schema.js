// What the OpenAPI document says of specs, examples and upload options.

const document = await (await fetch("/openapi.json")).json();
const schemas = document.components.schemas;
const submission = document.paths["/v1/jobs"].post.requestBody.content["application/json"];
const uploadParameters = document.paths["/v1/datasets"].post.parameters;
// What the form offers where any JSON would do, as for a plugin's parameters.
const SCALARS = ["boolean", "number", "string", "null"].map((type) => ({ type }));
const ANYTHING = [...SCALARS, { type: "array", items: { anyOf: SCALARS } }];

const target = (reference) => schemas[reference.split("/").pop()];

export const kinds = Object.keys(schemas.Spec.discriminator.mapping);
export const specSchema = (kind) => target(schemas.Spec.discriminator.mapping[kind]);
export const example = (kind) => submission.examples[kind].value;
export const uploadSchema = {
  properties: Object.fromEntries(uploadParameters.map(({ name, schema }) => [name, schema])),
};

/** Whether every kind has this field. */
export const isGeneral = (name) => kinds.every((kind) => name in specSchema(kind).properties);

/** The plain schemas that a union allows. */
export function branches(schema) {
  if (schema.$ref) return branches(target(schema.$ref));
  const members = schema.anyOf ?? schema.oneOf;
  if (members) return members.flatMap(branches);
  return schema.type || constants(schema).length ? [schema] : ANYTHING;
}

/** The fixed values that a plain schema allows. */
export const constants = (schema) => schema.enum ?? (schema.const === undefined ? [] : [schema.const]);

/** The names that a plain schema allows with a parameter, as in `pinball(0.9)`. */
export const callables = (schema) => schema.pattern?.match(/^\^\(([\w|]+)\)\\\(/)?.[1].split("|") ?? [];

export const jsonType = ({ type }) => (type === "integer" ? "number" : type);

/** Whether its values are typed, and cannot be listed. */
export const isOpen = (schema) =>
  ["number", "string"].includes(jsonType(schema)) &&
  schema.format !== "column" &&
  !constants(schema).length &&
  !callables(schema).length;
