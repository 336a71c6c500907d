// A dataset's page.

import { getJson } from "../api.js";
import { deleteDataset } from "../deleting.js";
import { byId, fill, h, keepInAddress, reporting, smallButton, trouble } from "../dom.js";
import { tableDownloaders } from "../downloads.js";
import { listJobs } from "../lists.js";
import { fetchRows, rowTable } from "../rows.js";
import { entitle } from "../session.js";
import { datasetSize, dotted, readWith, when } from "../words.js";

const PAGE = 15;
const path = `/v1${location.pathname}`;

function showHead(dataset) {
  const files = dataset.files?.length > 1 && `from ${dataset.files.join(", ")}`;
  const remove = async () => (await deleteDataset(dataset)) && location.replace("/datasets");
  entitle(dataset.name, "Dataset");
  fill(byId("title"), dataset.name);
  fill(byId("facts"), dotted(datasetSize(dataset), when(dataset.created_at), readWith(dataset), files));
  fill(byId("formats"), tableDownloaders("rows", `${path}/rows`, dataset.name.replace(/\.\w+$/, "")));
  byId("ask").href = `/?dataset=${dataset.id}`;
  byId("delete").addEventListener("click", () => reporting(trouble, remove));
  byId("page").hidden = false;
}

/** Shows a page of rows from the one numbered `row`, which the address keeps. */
function pager(dataset) {
  const last = 1 + PAGE * Math.floor(Math.max(dataset.rows - 1, 0) / PAGE);
  const range = h("span", { class: "hint" });
  const mover = (text, to) => smallButton(text, () => reporting(trouble, () => show(to())));
  let first;

  async function show(row) {
    const own = (first = Math.max(1, Math.min(row, last)));
    const rows = await fetchRows(dataset.id, first - 1, PAGE);
    if (own !== first) return;
    const [from, to, all] = [first, first + rows.length - 1, dataset.rows].map((n) => n.toLocaleString("en"));
    keepInAddress({ row: first > 1 && first });
    fill(byId("rows"), rowTable(dataset, rows));
    fill(range, `Rows ${from} to ${to} of ${all}`);
  }

  const movers = [
    mover("First", () => 1),
    mover("Previous", () => first - PAGE),
    mover("Next", () => first + PAGE),
    mover("Last", () => last),
  ];
  fill(byId("pager"), last > 1 && movers, range);
  return show;
}

await reporting(trouble, async () => {
  const dataset = await getJson(path);
  showHead(dataset);
  listJobs(byId("jobs"), 50)({ dataset: dataset.id });
  await pager(dataset)(parseInt(new URLSearchParams(location.search).get("row")) || 1);
});
