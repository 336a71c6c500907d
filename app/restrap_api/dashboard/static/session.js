// What this tab keeps: the API key, which travels only in a header, and the form's draft.

import { button, h, notice } from "./dom.js";
import { attempt } from "./json.js";

const [KEY, DRAFT, DELETED] = ["restrap-key", "restrap-draft", "restrap-deleted"];

export const currentKey = () => sessionStorage.getItem(KEY);

export const keptDraft = () => attempt(sessionStorage.getItem(DRAFT));

export function keepDraft(draft) {
  sessionStorage.removeItem(DRAFT);
  try {
    sessionStorage.setItem(DRAFT, JSON.stringify(draft));
  } catch {
    // Inline data can be larger than a browser will store. The form works without its copy.
  }
}

/** Has the pages that Back would bring out of the browser's memory load afresh. */
export const noteDeletion = (path) => sessionStorage.setItem(DELETED, path);

/** A title goes into the browser's history, which outlasts the key. */
export function entitle(title, general) {
  document.title = `${currentKey() === null ? title : general} · Restrap`;
}

/** Never resolves: the page starts again under the key that is typed. */
export function askForKey() {
  if (!document.getElementById("key")) {
    document.querySelector("main").hidden = true;
    document.body.appendChild(keyDialog()).showModal();
  }
  return new Promise(() => {});
}

function keyDialog() {
  const input = h("input", { id: "key", type: "password", required: true, pattern: "[ -~]+" });
  const onsubmit = (event) => {
    event.preventDefault();
    changeKey(input.value.trim());
  };
  // Nothing works without a key, so Escape must not leave the page waiting for one.
  const onclose = (event) => event.target.isConnected && event.target.showModal();
  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: "key-title" }, "This server needs a key"),
    currentKey() !== null && notice("error", "That key is not known. Type the secret alone."),
    h("div", { class: "field" }, h("label", { for: "key" }, "API key"), input),
    h("p", { class: "hint" }, "It is kept in this tab only, until you close it."),
    h("button", { class: "primary" }, "Continue"),
  );
  return h("dialog", { class: "card", "aria-labelledby": "key-title", onclose }, form);
}

function changeKey(key) {
  sessionStorage.clear();
  if (key) sessionStorage.setItem(KEY, key);
  startAgain();
}

function startAgain() {
  document.body.replaceChildren();
  location.reload();
}

// The back/forward cache restores a page as it was left, with no request that could be refused.
const state = () => `${currentKey()} ${sessionStorage.getItem(DELETED)}`;
const loadedIn = state();
addEventListener("pageshow", ({ persisted }) => persisted && state() !== loadedIn && startAgain());

if (currentKey() !== null) {
  document.querySelector("nav").append(button("Forget key", () => changeKey(), { class: "small" }));
}
