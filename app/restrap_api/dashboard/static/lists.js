// Lists of jobs and of datasets.

import { getJson, hasEnded, pause } from "./api.js";
import { deleteDataset, deleteJob } from "./deleting.js";
import {
  button,
  fill,
  h,
  hint,
  keepInAddress,
  notice,
  onSubmit,
  pill,
  queryOf,
  reporting,
  trouble,
} from "./dom.js";
import { briefly, datasetSize, dotted, jobLabels, jobTitle, kindName, percent, readWith } from "./words.js";

const LONGEST_PAGE = 1000;

/** Lists jobs in `place`, and keeps them fresh. Returns a function that takes the filters. */
export function listJobs(place, size) {
  const list = listing(place, { noun: "job", size, row: jobRow, remove: deleteJob });
  keepFresh(list);
  return list.filter;
}

/** More often while a job is unfinished, and less often the longer the list. */
async function keepFresh({ items, refresh }) {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  for (let seconds = 1; ; seconds = (items().every(hasEnded) ? 4 : 1) + items().length / 100) {
    await pause(seconds);
    if (!document.hidden) await refresh();
  }
}

/** With `choose`, a dataset is picked where it stands. Without, it links to its page. */
export function listDatasets(place, size, choose) {
  const row = (dataset) => {
    const facts = dotted(datasetSize(dataset), readWith(dataset), briefly(dataset.created_at));
    const text = [h("strong", {}, dataset.name), h("small", {}, facts)];
    if (choose) return button(text, () => choose(dataset), { class: "item" });
    return h("a", { class: "item", href: `/datasets/${dataset.id}` }, text);
  };
  return listing(place, { noun: "dataset", size, row, remove: !choose && deleteDataset }).filter;
}

/** Ties a form of filters to the page's address, and calls `filter` now and on each change. */
export function filterBy(form, filter) {
  const given = new URLSearchParams(location.search);
  for (const input of form.elements) input.value = given.get(input.name) ?? "";
  const apply = () => {
    const chosen = Object.fromEntries([...new FormData(form)].map(([name, text]) => [name, text.trim()]));
    keepInAddress(chosen);
    filter(chosen);
  };
  let timer;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(apply, 150);
  });
  onSubmit(form, apply);
  apply();
}

function jobRow(job) {
  const facts = dotted(kindName(job.kind), ...jobLabels(job), briefly(job.created_at));
  return h(
    "a",
    { class: "item", href: `/jobs/${job.id}` },
    h("strong", { class: "clamped" }, jobTitle(job)),
    h(
      "span",
      { class: "state" },
      job.status === "running" && percent(job.progress),
      job.status !== "succeeded" && pill(job.status),
    ),
    h("span", { class: "summary clamped" }, job.summary ?? job.error?.detail),
    h("small", {}, facts),
  );
}

/** The newest items are always fetched whole, so that none is missed or outlives its deletion. */
function listing(place, { noun, size, row, remove }) {
  const [list, status] = [h("ul", { class: "items" }), h("div", { role: "status" })];
  const more = button("Show more", showMore, { class: "small", hidden: true });
  let [filters, wanted, turn, shown] = [{}, size, 0, new Map()];
  fill(place, list, status, more);

  async function refresh() {
    const own = ++turn;
    try {
      const { items, next } = await newest(`/v1/${noun}s`, filters, wanted);
      if (own !== turn) return;
      show(items);
      more.hidden = next === null;
      const isSearch = filters.q || filters.kind || filters.status;
      const none = isSearch ? `No ${noun} matches.` : `No ${noun}s yet.`;
      fill(status, !items.length && hint(none));
    } catch (problem) {
      if (own === turn) fill(status, notice("error", problem.message));
    }
  }

  // A row that has not changed is left alone, so that the keyboard's focus stays where it is.
  function show(items) {
    const before = shown;
    shown = new Map(items.map((item) => [item.id, entry(item, before.get(item.id))]));
    for (const [id, { element }] of before) if (!shown.has(id)) element.remove();
    [...shown.values()].forEach(({ element }, at) => {
      if (list.children[at] !== element) list.insertBefore(element, list.children[at] ?? null);
    });
  }

  function entry(item, known) {
    const text = JSON.stringify(item);
    if (!known) return { item, text, element: h("li", {}, row(item), remove && remover(item)) };
    if (text !== known.text) fill(known.element.firstChild, [...row(item).childNodes]);
    return { ...known, item, text };
  }

  function remover(item) {
    const ask = () => reporting(trouble, async () => (await remove(item)) && refresh());
    const label = `Delete ${item.name ?? jobTitle(item)}`;
    return button("Delete", ask, { class: "small quiet", "aria-label": label });
  }

  function showMore() {
    wanted += size;
    refresh();
  }

  function filter(chosen) {
    [filters, wanted] = [chosen, size];
    return refresh();
  }

  return { filter, refresh, items: () => [...shown.values()].map(({ item }) => item) };
}

async function newest(path, filters, count) {
  const items = [];
  let next;
  while (next !== null && items.length < count) {
    const limit = Math.min(count - items.length, LONGEST_PAGE);
    const page = await getJson(`${path}?${queryOf({ ...filters, limit, cursor: next })}`);
    items.push(...page.items);
    next = page.next;
  }
  return { items, next };
}
