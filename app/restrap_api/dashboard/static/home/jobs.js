// The list of jobs, kept up to date.

import { getJson, hasEnded, pause } from "../api.js";
import { byId, fill, h, pill, reporting } from "../dom.js";
import { briefly, jobTitle, kindName, percent } from "../words.js";

const PAGE = 10;
// Rows are changed in place, so that the keyboard's focus stays where it is.
const rows = new Map();
let cursor;

export async function listJobs() {
  await addOlder();
  byId("older").addEventListener("click", () => reporting(byId("trouble"), addOlder));
  keepFresh();
}

async function addOlder() {
  const page = await getJson(`/v1/jobs?${new URLSearchParams({ limit: PAGE, ...cursor })}`);
  byId("jobs").append(...page.items.flatMap(update));
  cursor = { cursor: page.next };
  byId("older").hidden = page.next === null;
  byId("no-jobs").hidden = rows.size > 0;
}

async function keepFresh() {
  for (;;) {
    await pause([...rows.values()].every(({ job }) => hasEnded(job)) ? 5 : 1);
    if (document.hidden) continue;
    const limit = Math.min(Math.max(rows.size, PAGE), 100);
    const page = await getJson(`/v1/jobs?limit=${limit}`).catch(() => ({ items: [] }));
    const newest = page.items.findIndex((job) => rows.has(job.id));
    const wanted = page.items.filter((job, place) => rows.has(job.id) || newest < 0 || place < newest);
    byId("jobs").prepend(...wanted.flatMap(update));
    byId("no-jobs").hidden = rows.size > 0;
  }
}

/** Shows the job's state. Returns its row, in a list, if that is new. */
function update(job) {
  const known = rows.get(job.id);
  const state = known?.state ?? h("span", { class: "state" });
  rows.set(job.id, { job, state });
  fill(state, pill(job.status), job.status === "running" && percent(job.progress));
  if (known) return [];
  const facts = h("small", {}, `${kindName(job.kind)} · ${briefly(job.created_at)}`);
  return [h("li", {}, h("a", { href: `/jobs/${job.id}` }, h("strong", {}, jobTitle(job)), facts, state))];
}
