// Builds elements. A string always becomes text, never markup.

export const byId = (id) => document.getElementById(id);

/** `h("a", {href, onclick}, ...children)`. A false or missing attribute or child is left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity).filter(isPresent)) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);

// A later sentence that sends the reader to a route is meant for programs.
const ROUTE_ADVICE = /(?<=\.) [^.`]*`[A-Z]+ \/v1\/[^`]*`[^.]*\./g;

/** A message from the server, with its `code` set as code. */
export const prose = (text = "") =>
  text
    .replace(ROUTE_ADVICE, "")
    .split("`")
    .map((part, place) => (place % 2 ? h("code", {}, part) : part));

export const notice = (tone, text) => h("p", { class: `notice ${tone}` }, prose(text));

export const pill = (word) => h("span", { class: `pill ${word}` }, word.replace("_", "-"));

/** A table that scrolls sideways, if it must, inside the page. */
export const scroller = (title, table) =>
  h("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": title }, table);

/** Runs `action`, and shows in `place` whatever goes wrong. */
export async function reporting(place, action) {
  fill(place);
  try {
    await action();
  } catch (error) {
    fill(place, notice("error", error.message));
    place.scrollIntoView({ block: "nearest" });
  }
}

const isPresent = (value) => value !== undefined && value !== null && value !== false;
