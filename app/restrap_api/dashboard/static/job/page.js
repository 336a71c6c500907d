// A job's page.

import { events, getJson, hasEnded, pause, request } from "../api.js";
import { deleteJob } from "../deleting.js";
import { byId, fill, h, notice, pill, reporting, trouble } from "../dom.js";
import { downloader, tableDownloaders } from "../downloads.js";
import { entitle } from "../session.js";
import { dotted, duration, jobLabels, jobTitle, kindName, percent, when } from "../words.js";
import { offerRepeat } from "./repeat.js";
import { showReport } from "./report.js";

const path = `/v1${location.pathname}`;

function showHead(job) {
  const took = job.finished_at && job.started_at && `took ${duration(job.started_at, job.finished_at)}`;
  const { dataset } = job.spec;
  const table = dataset && h("a", { href: `/datasets/${dataset}` }, "Its dataset");
  entitle(jobTitle(job), kindName(job.kind));
  fill(byId("kind"), kindName(job.kind));
  fill(byId("title"), jobTitle(job));
  fill(byId("facts"), dotted(table, ...jobLabels(job), when(job.created_at), took));
  byId("again").href = `/?from=${job.id}`;
  byId("page").hidden = false;
  showProgress(job);
}

function showProgress(job) {
  if (byId("status").textContent !== job.status) fill(byId("status"), pill(job.status));
  byId("waiting").hidden = byId("cancel").hidden = hasEnded(job);
  fill(byId("stage"), job.status === "queued" ? "Waiting for a worker" : "Running");
  fill(byId("share"), percent(job.progress));
  if (job.progress > 0) byId("progress").value = job.progress;
}

/** The job once it has ended. A job outlives a restart of the server, and so does this wait. */
async function followed() {
  for (;;) {
    try {
      for await (const state of events(`${path}/events`)) {
        fill(trouble);
        showProgress(state);
      }
      const job = await getJson(path);
      if (hasEnded(job)) return job;
    } catch (problem) {
      if (!problem.mayPass) throw problem;
      fill(trouble, notice("warning", `${problem.message} Trying again…`));
    }
    await pause(1);
  }
}

async function showOutcome(job) {
  showHead(job);
  if (job.status === "failed") return fill(byId("report"), notice("error", job.error.detail));
  if (job.status === "cancelled") return fill(byId("report"), notice("", "This job was cancelled."));
  offerDownloads(job);
  showReport(await getJson(`${path}/report`), path);
}

function offerDownloads(job) {
  const group = (what, buttons) => h("div", {}, h("dt", {}, what), h("dd", { class: "actions" }, buttons));
  fill(
    byId("files"),
    job.tables.map((table) => group(table, tableDownloaders(table, `${path}/tables/${table}`))),
    group("job and result", downloader("job and result", "JSON", path, `${job.id}.json`)),
    group("charts", downloader("charts", "Vega-Lite", `${path}/charts`, "charts.json")),
  );
  byId("downloads").hidden = false;
}

async function show() {
  const job = await getJson(path);
  const cancel = () => request(`${path}/cancel`, { method: "POST" });
  const remove = async () => (await deleteJob(job)) && location.replace("/jobs");
  byId("cancel").addEventListener("click", () => reporting(trouble, cancel));
  byId("delete").addEventListener("click", () => reporting(trouble, remove));
  showHead(job);
  await offerRepeat(path);
  await showOutcome(hasEnded(job) ? job : await followed());
}

await reporting(trouble, () =>
  show().catch((problem) => {
    if (problem.status !== 404 || byId("page").hidden) throw problem;
    byId("page").hidden = true;
    throw new Error("This job has been deleted.");
  }),
);
