// What the OpenAPI document says of specs, examples and upload options.

const document = await (await fetch("/openapi.json")).json();
const schemas = document.components.schemas;
const submission = document.paths["/v1/jobs"].post.requestBody.content["application/json"];
const uploadParameters = document.paths["/v1/datasets"].post.parameters;

const target = (reference) => schemas[reference.split("/").pop()];

export const kinds = Object.keys(schemas.Spec.discriminator.mapping);
export const specSchema = (kind) => target(schemas.Spec.discriminator.mapping[kind]);
export const example = (kind) => submission.examples[kind].value;
export const uploadSchema = {
  properties: Object.fromEntries(
    uploadParameters.filter(({ name }) => name !== "name").map(({ name, schema }) => [name, schema]),
  ),
};

/** The plain schemas that a union allows, other than null. */
export function branches(schema) {
  if (schema.$ref) return branches(target(schema.$ref));
  const members = schema.anyOf ?? schema.oneOf;
  if (members) return members.flatMap(branches);
  return schema.type === "null" ? [] : [schema];
}

/** The fixed values that a plain schema allows. */
export const constants = (schema) => schema.enum ?? ("const" in schema ? [schema.const] : []);
