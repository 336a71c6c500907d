// The home page.

import { getJson, getSpec, startJob } from "../api.js";
import { button, byId, fill, h, reporting } from "../dom.js";
import { example, kinds } from "../form/schema.js";
import { inOrder, kindName } from "../words.js";
import { listJobs } from "./jobs.js";
import { edit, useTable } from "./question.js";
import { offerEarlier, showTable, takeFiles } from "./table.js";

function exampleCard(kind) {
  const spec = example(kind);
  const start = () => reporting(byId("trouble"), () => startJob(JSON.stringify(spec)));
  const text = [h("strong", {}, kindName(kind)), h("span", {}, spec.labels.example)];
  return h("li", {}, button(text, start));
}

function useDataset(dataset) {
  showTable(dataset);
  useTable({ dataset: dataset.id }, dataset.columns.map((column) => column.name));
}

/** Fills the form from an earlier job, even if its dataset has since been deleted. */
async function resume(id) {
  const spec = await getSpec(`/v1/jobs/${encodeURIComponent(id)}/spec`);
  edit(spec);
  if (spec.dataset) return useDataset(await getJson(`/v1/datasets/${spec.dataset}`));
  const names = Object.keys(spec.data);
  const columns = names.map((name) => ({ name }));
  showTable({ name: "The job's own data", rows: spec.data[names[0]].length, columns, warnings: [] });
  useTable({ data: spec.data }, names);
}

fill(byId("examples"), inOrder(kinds).map(exampleCard));
takeFiles(useDataset);
const from = new URLSearchParams(location.search).get("from");
await reporting(byId("trouble"), () =>
  Promise.all([listJobs(), offerEarlier(useDataset), from && resume(from)]),
);
