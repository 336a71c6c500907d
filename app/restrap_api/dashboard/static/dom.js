// Builds elements. A string always becomes text, never markup.

export const byId = (id) => document.getElementById(id);

/** Where every page shows a fault that has no place of its own. */
export const trouble = byId("trouble");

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

export const smallButton = (text, onclick, label) =>
  button(text, onclick, { class: "small", "aria-label": label });

export const hint = (...children) => h("p", { class: "hint" }, children);

export const folded = (summary, content, ontoggle) =>
  h("details", { ontoggle }, h("summary", {}, summary), content);

export const labelled = (label, input) =>
  h("div", { class: "field" }, h("label", { for: input.id }, label), input);

/** Opens a dialog, whose form closes it. */
export function dialog(title, content, onclose) {
  const form = h("form", { method: "dialog" }, h("h2", {}, title), content);
  const element = h("dialog", { class: "card", "aria-label": title, onclose }, form);
  document.body.appendChild(element).showModal();
}

/** A form is handled where it is, and never sent. */
export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

/** Those of the `values` that are set. */
export const queryOf = (values) => String(new URLSearchParams(Object.entries(values).filter(([, it]) => it)));

export function keepInAddress(values) {
  const query = queryOf(values);
  if (query !== location.search.slice(1))
    history.replaceState(null, "", query ? `?${query}` : location.pathname);
}

// A later sentence that sends the reader to a route is meant for programs.
const ROUTE_ADVICE = /(?<=\.) [^.`]*`[A-Z]+ \/v1\/[^`]*`[^.]*\./g;

/** A message from the server, with its `code` set as code. */
export const prose = (text = "") =>
  text
    .replace(ROUTE_ADVICE, "")
    .split(/`([^`]+)`/)
    .map((part, place) => (place % 2 ? h("code", {}, part) : part));

export const notice = (tone, text) => h("p", { class: `notice ${tone}` }, prose(text));

export const pill = (word) => h("span", { class: `pill ${word}` }, word.replace("_", "-"));

/** A table that scrolls sideways, if it must, inside the page. */
export function scroller(title, look, headings, rows) {
  const line = (cells) => h("tr", {}, cells);
  const table = h("table", { class: look }, h("thead", {}, line(headings)), h("tbody", {}, rows.map(line)));
  return h("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": title }, table);
}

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
