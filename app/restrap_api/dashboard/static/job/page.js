// A job's page.

import { events, getJson, hasEnded, pause, request } from "../api.js";
import { byId, fill, notice, pill, reporting } from "../dom.js";
import { duration, jobTitle, kindName, percent, when } from "../words.js";
import { offerDownloads } from "./downloads.js";
import { offerRepeat } from "./repeat.js";
import { showReport } from "./report.js";

const path = `/v1${location.pathname}`;
const trouble = byId("trouble");

function showHead(job) {
  const took = job.finished_at && job.started_at && duration(job.started_at, job.finished_at);
  document.title = `${jobTitle(job)} · Restrap`;
  fill(byId("kind"), kindName(job.kind));
  fill(byId("title"), jobTitle(job));
  fill(byId("facts"), [when(job.created_at), took && `took ${took}`].filter(Boolean).join(" · "));
  Object.assign(byId("again"), { href: `/?from=${job.id}`, hidden: false });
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
  if (job.status === "failed") throw new Error(job.error.detail);
  if (job.status === "cancelled") return fill(byId("report"), notice("", "This job was cancelled."));
  offerDownloads(job, path);
  showReport(await getJson(`${path}/report`), path);
}

byId("cancel").addEventListener("click", () =>
  reporting(trouble, () => request(`${path}/cancel`, { method: "POST" })),
);
await reporting(trouble, async () => {
  const job = await getJson(path);
  showHead(job);
  await offerRepeat(path);
  await showOutcome(hasEnded(job) ? job : await followed());
});
