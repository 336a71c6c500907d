// What this tab keeps: the API key, which travels only in a header, and the form's draft.

import { byId, dialog, h, hint, labelled, notice, onSubmit, smallButton } from "./dom.js";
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
  if (!byId("key")) showKeyDialog();
  return new Promise(() => {});
}

function showKeyDialog() {
  const input = h("input", { id: "key", type: "password", required: true, pattern: "[ -~]+" });
  const content = [
    currentKey() !== null && notice("error", "That key is not known. Type the secret alone."),
    labelled("API key", input),
    hint("It is kept in this tab only, until you close it."),
    h("button", { class: "primary" }, "Continue"),
  ];
  document.querySelector("main").hidden = true;
  // Nothing works without a key, so Escape must not leave the page waiting for one.
  dialog("This server needs a key", content, ({ target }) => target.isConnected && target.showModal());
  onSubmit(input.form, () => changeKey(input.value.trim()));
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
  document.querySelector("nav").append(smallButton("Forget key", () => changeKey()));
}
