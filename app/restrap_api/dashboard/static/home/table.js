// The one table that the page is about: an upload, an earlier dataset, or a spec's own data.

import { getJson } from "../api.js";
import { byId, fill, h, hint, notice } from "../dom.js";
import { fetchRows, rowTable } from "../rows.js";
import { datasetSize, dotted, readWith } from "../words.js";

const ROWS_SHOWN = 5;
const status = byId("table-status");
let turn = 0;

/** `source` is `{dataset}`, `{data}` or `{}`. The event `change` follows each new one. */
export const table = Object.assign(new EventTarget(), { source: {}, columns: [] });

/** Leaves the table, so that none is shown or used while the next is on its way. */
function leave(source) {
  byId("reading").hidden = true;
  fill(byId("combine"));
  fill(byId("table"));
  fill(status);
  settle(source, []);
  return ++turn;
}

function settle(source, columns) {
  Object.assign(table, { source, columns: columns.map((column) => column.name) });
  table.dispatchEvent(new Event("change"));
}

export async function useSource(source) {
  const own = leave(source);
  try {
    if (source.data) show(source, ...inline(source.data));
    if (source.dataset)
      await showDataset(own, await getJson(`/v1/datasets/${encodeURIComponent(source.dataset)}`));
  } catch (problem) {
    if (own === turn) fill(status, notice("error", problem.message));
  }
}

/** Resolves to the dataset or the refusal, or to nothing if another table was chosen meanwhile. */
export async function useUpload(what, query, body) {
  const own = leave({});
  fill(status, hint(`Reading ${what}…`), h("progress"));
  try {
    const dataset = await getJson(`/v1/datasets?${query}`, { method: "POST", body });
    await showDataset(own, dataset);
    return own === turn ? dataset : undefined;
  } catch (problem) {
    if (own !== turn) return;
    fill(status, notice("error", problem.message));
    return problem;
  }
}

async function showDataset(own, dataset) {
  const rows = await fetchRows(dataset.id, 0, ROWS_SHOWN);
  if (own === turn) show({ dataset: dataset.id }, dataset, rows);
}

function inline(data) {
  const names = Object.keys(data);
  const count = data[names[0]]?.length ?? 0;
  const row = (_, at) => Object.fromEntries(names.map((name) => [name, data[name]?.[at]]));
  const about = { name: "The spec's own data", rows: count, columns: names.map((name) => ({ name })) };
  return [about, Array.from({ length: Math.min(count, ROWS_SHOWN) }, row)];
}

function show(source, dataset, rows) {
  const name = h("strong", {}, dataset.name);
  const title = dataset.id ? h("a", { href: `/datasets/${dataset.id}` }, name) : name;
  const facts = h("span", { class: "hint" }, dotted(datasetSize(dataset), readWith(dataset)));
  fill(status);
  fill(byId("table"), h("p", { class: "table-name" }, title, facts), rowTable(dataset, rows));
  settle(source, dataset.columns);
}
