// The API key. It stays in this tab's session storage, and travels only in a header.

import { button, h, notice } from "./dom.js";

const NAME = "restrap-key";
let asking = null;

export const currentKey = () => sessionStorage.getItem(NAME);

/** Resolves once a key has been typed. Requests that are refused together share one dialog. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const dialog = keyDialog((key) => {
      sessionStorage.setItem(NAME, key);
      dialog.remove();
      asking = null;
      offerToForget();
      resolve();
    });
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}

function keyDialog(accept) {
  const input = h("input", { id: "key", type: "password", required: true, pattern: "[ -~]+" });
  const onsubmit = (event) => {
    event.preventDefault();
    accept(input.value.trim());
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

function offerToForget() {
  if (currentKey() === null || document.getElementById("forget")) return;
  const forget = () => {
    sessionStorage.removeItem(NAME);
    location.reload();
  };
  document.querySelector("nav").append(button("Forget key", forget, { id: "forget", class: "small" }));
}

offerToForget();
