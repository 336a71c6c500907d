// Shows a refusal at the field that it names.

import { notice } from "../dom.js";

/** Returns whether the form has the `field`, such as `models[0].alpha`, or one that holds it. */
export function pointAt(form, field, message, tone = "error") {
  clearFaults(form);
  const path = field?.replace(/^query\./, "");
  const [found, steps] = descend(form, path?.match(/[^.[\]]+/g) ?? []);
  if (found === form) return false;
  // The message goes under a whole field, or a block of a list, where it has room.
  const place = found.closest(".field, .block");
  const prefix = `${path}: `;
  const rest = message.startsWith(prefix) ? message.slice(prefix.length) : message;
  const sentence = rest.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
  const said = notice(`${tone} fault`, steps.length ? `${steps.join(".")}: ${rest}` : sentence);
  said.role = "alert";
  place.classList.add("faulty");
  place.append(said);
  reveal(found);
  (found.querySelector("input, select, button") ?? found).focus({ preventScroll: true });
  said.scrollIntoView({ block: "center" });
  return true;
}

export function clearFaults(form) {
  for (const said of form.querySelectorAll(".fault")) said.remove();
  for (const marked of form.querySelectorAll(".faulty")) marked.classList.remove("faulty");
}

/** The innermost element that the steps lead to, and the steps that are left. */
function descend(element, steps) {
  const next = child(element, steps[0]);
  if (next) return descend(next, steps.slice(1));
  // A list of one may have been sent as its item alone.
  const only = child(element, "0");
  return only && child(only, steps[0]) ? descend(only, steps) : [element, steps];
}

function child(parent, name) {
  const isOwn = (each) => each.parentElement.closest("form, [data-field]") === parent;
  return [...parent.querySelectorAll("[data-field]")].find(
    (each) => each.dataset.field === name && isOwn(each),
  );
}

function reveal(element) {
  for (let fold = element; (fold = fold.parentElement?.closest("details"));) fold.open = true;
}

// The browser cannot point at a bad value that is folded away, and would then do nothing at all.
document.addEventListener("invalid", ({ target }) => reveal(target), { capture: true });
