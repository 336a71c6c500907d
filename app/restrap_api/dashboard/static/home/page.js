// The home page, where a job is made.

import { getExact, getJson, startJob } from "../api.js";
import { button, byId, fill, h, reporting, trouble } from "../dom.js";
import { example, kinds } from "../form/schema.js";
import { listDatasets, listJobs } from "../lists.js";
import { keptDraft } from "../session.js";
import { inOrder, kindName, question } from "../words.js";
import { takeFiles } from "./files.js";
import { apart, begin } from "./question.js";
import { useSource } from "./table.js";

function exampleCard(kind) {
  const spec = example(kind);
  const start = () => reporting(trouble, () => startJob(JSON.stringify(spec)));
  const text = [
    h("small", {}, kindName(kind)),
    h("strong", {}, question(kind)),
    h("span", {}, spec.labels.example),
  ];
  return h("li", {}, button(text, start));
}

function offerEarlier() {
  const choose = (dataset) => {
    byId("earlier").open = false;
    useSource({ dataset: dataset.id });
  };
  const filter = listDatasets(byId("datasets"), 6, choose);
  const search = () => byId("earlier").open && filter({ q: byId("find").value.trim() });
  byId("earlier").addEventListener("toggle", search);
  byId("find").addEventListener("input", search);
  search();
}

/** The draft for an earlier job, and why that failed if it did. It is no longer the example. */
async function resumed(id) {
  const path = `/v1/jobs/${encodeURIComponent(id)}`;
  const [spec, job] = await Promise.all([getExact(`${path}/spec`), getJson(path)]);
  const { kind, rest, source } = apart(spec);
  delete rest.labels?.example;
  if (!Object.keys(rest.labels ?? {}).length) delete rest.labels;
  return [{ kind, specs: { [kind]: rest }, source }, job.error];
}

const { from, dataset, kind } = Object.fromEntries(new URLSearchParams(location.search));
let opening = [{ ...keptDraft(), ...(dataset && { source: { dataset } }), ...(kind && { kind }) }];
listJobs(byId("jobs"), 10)({});
if (from) await reporting(trouble, async () => (opening = await resumed(from)));
takeFiles();
offerEarlier();
await begin(...opening);
fill(byId("examples"), inOrder(kinds).map(exampleCard));
