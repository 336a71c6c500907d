// Talks to the server.

import { parse } from "./json.js";
import { askForKey, currentKey } from "./session.js";

/** A refusal, or with status 0 a server that cannot be reached. */
export class Problem extends Error {
  constructor({ detail, field, status }) {
    super(detail);
    Object.assign(this, { field, status });
  }

  get mayPass() {
    return this.status === 0 || (this.status >= 502 && this.status <= 504);
  }
}

export const hasEnded = (job) => !["queued", "running"].includes(job.status);

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

export async function request(path, options = {}) {
  const key = currentKey();
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  // An answer in the browser's cache would outlast the key.
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(unreachable);
  if (response.status === 401) return askForKey();
  if (!response.ok) throw await problemOf(response);
  return response;
}

export const getJson = async (path, options) => (await request(path, options)).json();

/** As `getJson`, for specs and rows, whose numbers must stay as they are written. */
export const getExact = async (path) => parse(await (await request(path)).text());

let isStarting = false;
addEventListener("pageshow", () => (isStarting = false));

/** Ignores any call from the start of one job until its page has opened, or it is refused. */
export async function startJob(specText) {
  if (isStarting) return;
  isStarting = true;
  try {
    const headers = { "Content-Type": "application/json" };
    const job = await getJson("/v1/jobs", { method: "POST", headers, body: specText });
    location.assign(`/jobs/${job.id}`);
  } catch (problem) {
    isStarting = false;
    throw problem;
  }
}

/** Server-sent events, read with fetch because EventSource cannot send a key. */
export async function* events(path) {
  const reader = (await request(path)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}

function unreachable() {
  throw new Problem({ detail: "The server cannot be reached.", status: 0 });
}

async function problemOf(response) {
  const plain = { detail: `The server answered ${response.status}.`, status: response.status };
  return new Problem({ ...plain, ...(await response.json().catch(() => ({}))) });
}
