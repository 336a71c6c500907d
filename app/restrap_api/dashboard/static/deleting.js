// Deletes a job or a dataset, once the user has confirmed it.

import { request } from "./api.js";
import { dialog, h, hint } from "./dom.js";
import { noteDeletion } from "./session.js";
import { jobTitle } from "./words.js";

/** Each resolves to whether it was deleted. */
export const deleteJob = (job) => remove("job", job.id, jobTitle(job), "Its result and tables go with it.");

export const deleteDataset = (dataset) =>
  remove("dataset", dataset.id, dataset.name, "Its jobs keep their results, but cannot be run again.");

async function remove(noun, id, name, effect) {
  if (!(await isConfirmed(noun, name, effect))) return false;
  const path = `/v1/${noun}s/${id}`;
  await request(path, { method: "DELETE" }).catch((problem) => {
    if (problem.status !== 404) throw problem;
  });
  noteDeletion(path);
  return true;
}

function isConfirmed(noun, name, effect) {
  const answers = [
    h("button", { autofocus: true }, "Keep it"),
    h("button", { class: "danger", value: "delete" }, `Delete ${noun}`),
  ];
  const content = [
    h("p", { class: "clamped" }, name),
    hint(`${effect} This cannot be undone.`),
    h("div", { class: "actions" }, answers),
  ];
  return new Promise((resolve) =>
    dialog(`Delete this ${noun}?`, content, ({ target }) => {
      target.remove();
      resolve(target.returnValue === "delete");
    }),
  );
}
