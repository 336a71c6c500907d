/** As JSON.parse, but a long integer keeps its digits, and `1.0` (a share) stays apart from `1`. */
export const parse = (text) =>
  JSON.parse(text, (_, value, { source } = {}) =>
    source && Number.isInteger(value) && source !== String(value) ? JSON.rawJSON(source) : value,
  );

/** The JSON type of a value, with integers as numbers. */
export function typeOf(value) {
  if (value === null) return "null";
  if (JSON.isRawJSON?.(value)) return "number";
  return Array.isArray(value) ? "array" : typeof value;
}

export const isScalar = (value) => !["object", "array"].includes(typeOf(value));

/** The value that `text` spells, or undefined if it is not JSON. */
export function attempt(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}
