// The curl line that repeats a job.

import { request } from "../api.js";
import { byId, fill } from "../dom.js";
import { currentKey } from "../session.js";

// Linux allows a program 128 KiB in one argument. The shell's own printf has no such limit.
const LONGEST_ARGUMENT = 100_000;
// JSON lets these stand as they are, but a terminal would obey them.
const UNSAFE = /[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const escaped = (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** `spec` is the server's own text: parsing it would round large integers and reorder columns. */
function curlLine(spec) {
  const body = quoted(spec.replace(UNSAFE, escaped));
  const command = [
    `curl ${quoted(`${location.origin}/v1/jobs`)}`,
    currentKey() && '-H "Authorization: Bearer $RESTRAP_API_KEY"',
    "-H 'Content-Type: application/json' -H 'Prefer: wait=60'",
  ].filter(Boolean);
  if (new Blob([body]).size < LONGEST_ARGUMENT) return [...command, `-d ${body}`].join(" \\\n  ");
  return `printf %s ${body} |\n  ${[...command, "--data-binary @-"].join(" \\\n  ")}`;
}

async function copy() {
  getSelection().selectAllChildren(byId("curl"));
  // A page served over plain HTTP has no clipboard, and leaves the line selected instead.
  if (!navigator.clipboard) return fill(byId("copy"), "Selected");
  await navigator.clipboard.writeText(byId("curl").textContent);
  fill(byId("copy"), "Copied");
}

export async function offerRepeat(path) {
  fill(byId("curl"), curlLine(await (await request(`${path}/spec`)).text()));
  byId("copy").addEventListener("click", copy);
  byId("repeat").hidden = false;
}
