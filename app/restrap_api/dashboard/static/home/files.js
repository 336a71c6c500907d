// Takes files, and reads them again with other options.

import { byId, fill, h, labelled, onSubmit } from "../dom.js";
import { pointAt } from "../form/faults.js";
import { fields } from "../form/fields.js";
import { uploadSchema } from "../form/schema.js";
import { counted } from "../words.js";
import { useUpload } from "./table.js";

const form = byId("reading-form");
const { url, ...properties } = uploadSchema.properties;
let [files, options, keys] = [[], {}, []];

/** Each is a `File`, or the address of one. */
function take(chosen) {
  if (!chosen.length) return;
  [files, options, keys] = [[...chosen], {}, []];
  byId("reading").open = false;
  showOptions();
  upload();
}

function showOptions() {
  const scope = { columns: () => [], path: [] };
  const set = (value) => (options = value ?? {});
  fill(byId("reading-fields"), fields({ properties }, { value: options, set, scope }));
}

async function upload() {
  const [query, body] = [new URLSearchParams(), new FormData()];
  const isImport = typeof files[0] === "string";
  for (const file of files) {
    if (isImport) query.append("url", file);
    else body.append("file", file);
  }
  for (const [name, value] of Object.entries(options)) {
    for (const each of [value].flat()) query.append(name, each);
  }
  const what = files.length > 1 ? counted(files.length, "file") : (files[0].name ?? files[0]);
  const outcome = await useUpload(what, query, isImport ? null : body);
  if (!outcome) return;
  const refused = outcome instanceof Error;
  const fault = refused ? outcome : outcome.columns.find((column) => column.doubt)?.doubt;
  if (!refused && !options.join)
    keys = outcome.columns.filter((each) => !each.missing && each.name !== "file");
  if (files.length > 1) fill(byId("combine"), combiner());
  byId("reading").hidden = false;
  byId("reading").open ||= refused && outcome.status === 422;
  // A refusal or a doubt names the option that settles it, as its field or else in its text.
  const option = fault?.field ?? fault?.message.match(/`(\w+)`/)?.[1];
  if (pointAt(form, option, fault?.message, refused ? "error" : "warning")) fill(byId("table-status"));
}

/** Stacks the files, or joins them on a column that all of them have. */
function combiner() {
  const given = options.join ?? [];
  const others = keys.map(({ name }) => [name]).filter((key) => String(key) !== String(given));
  const joins = [[], ...(given.length ? [given] : []), ...others];
  const onchange = ({ target }) => {
    const { join: _, ...rest } = options;
    options = target.selectedIndex ? { ...rest, join: joins[target.selectedIndex] } : rest;
    showOptions();
    upload();
  };
  const how = (key) => (key.length ? `Side by side, matched on ${key.join(" and ")}` : "One under another");
  const ways = joins.map((key) => h("option", { selected: key === given }, how(key)));
  return labelled(`Combine the ${files.length} files`, h("select", { id: "how", onchange }, ways));
}

export function takeFiles() {
  byId("file").addEventListener("change", ({ target }) => {
    take(target.files);
    target.value = ""; // So that the same file, once mended, can be chosen again.
  });
  onSubmit(byId("import"), () => take([byId("url").value.trim()]));
  onSubmit(form, upload);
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
