// Takes files, and shows their columns.

import { getJson } from "../api.js";
import { byId, fill, h, notice } from "../dom.js";
import { fields, pointAt } from "../form/fields.js";
import { select } from "../form/inputs.js";
import { uploadSchema } from "../form/schema.js";
import { counted } from "../words.js";
import { forgetTable } from "./question.js";

const MOST_COLUMNS = 200;
let files;
let options;
let latest;

export function takeFiles(use) {
  const take = (chosen) => {
    if (!chosen.length) return;
    [files, options] = [[...chosen], {}];
    const set = (value) => (options = value ?? {});
    fill(byId("reading-fields"), fields(uploadSchema, { set }));
    upload(use);
  };
  byId("file").addEventListener("change", ({ target }) => {
    take(target.files);
    target.value = ""; // So that the same file, once mended, can be chosen again.
  });
  byId("reading-form").addEventListener("submit", (event) => {
    event.preventDefault();
    upload(use);
  });
  // The whole page takes a drop, or a near miss would make the browser leave for the file.
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      byId("drop").classList.toggle("over", type === "dragover");
      if (type === "drop") take(event.dataTransfer.files);
    });
  }
}

async function upload(use) {
  const [query, body] = [new URLSearchParams(), new FormData()];
  for (const file of files) body.append("file", file);
  for (const [name, value] of Object.entries(options)) {
    for (const each of [value].flat()) query.append(name, each);
  }
  forgetTable();
  fill(byId("columns"));
  const what = files.length > 1 ? counted(files.length, "file") : files[0].name;
  fill(byId("upload-status"), h("p", { class: "hint" }, `Reading ${what}…`), h("progress"));
  const own = (latest = getJson(`/v1/datasets?${query}`, { method: "POST", body }));
  const outcome = await own.catch((problem) => problem);
  if (own !== latest) return;
  const refused = outcome instanceof Error;
  fill(byId("upload-status"), refused && notice("error", outcome.message));
  const fault = refused ? outcome : outcome.columns.find((column) => column.doubt)?.doubt;
  const open = refused ? outcome.status === 422 : Boolean(fault);
  Object.assign(byId("reading"), { hidden: false, open });
  // A refusal or a doubt names the option that settles it, as its field or else in its text.
  pointAt(byId("reading-form"), fault?.field ?? fault?.message?.match(/`(\w+)`/)?.[1]);
  if (!refused) use(outcome);
}

export async function offerEarlier(use) {
  const { items } = await getJson("/v1/datasets?limit=50");
  if (!items.length) return;
  const set = (dataset) => {
    latest = null;
    fill(byId("upload-status"));
    byId("reading").hidden = true;
    use(dataset);
  };
  const named = (dataset) => `${dataset.name} (${counted(dataset.rows, "row")})`;
  const menu = select({ id: "dataset", required: true, set }, () => items, named);
  fill(byId("earlier"), h("label", { for: "dataset" }, "Or one that you uploaded"), menu);
}

export function showTable({ name, rows, columns, warnings }) {
  const size = `${counted(rows, "row")}, ${counted(columns.length, "column")}`;
  const more = columns.length - MOST_COLUMNS;
  byId("drop").classList.add("compact");
  fill(
    byId("columns"),
    h("p", { class: "table-name" }, h("strong", {}, name), h("span", { class: "hint" }, size)),
    h(
      "ul",
      { class: "columns", "aria-label": "Columns", tabindex: 0 },
      columns.slice(0, MOST_COLUMNS).map(columnChip),
      more > 0 && h("li", {}, `and ${more.toLocaleString("en")} more`),
    ),
    warnings.map((warning) => notice("warning", warning.message)),
  );
}

function columnChip({ name, type, missing, doubt }) {
  const gaps = missing > 0 && `${missing.toLocaleString("en")} missing`;
  const facts = [doubt ? "in doubt" : type, gaps].filter(Boolean);
  return h("li", {}, h("span", {}, name), h("small", {}, facts.join(", ")));
}
