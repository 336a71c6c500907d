// Downloads go through fetch, because a plain link cannot send a key.

import { request } from "../api.js";
import { button, byId, fill, h, reporting } from "../dom.js";

const FORMATS = { csv: "CSV", parquet: "Parquet", json: "JSON" };

export const download = (address, name) =>
  reporting(byId("trouble"), async () => {
    const href = URL.createObjectURL(await (await request(address)).blob());
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });

export function offerDownloads(job, path) {
  const link = (what, text, address, name) =>
    button(text, () => download(address, name), { class: "small", "aria-label": `${what} as ${text}` });
  const group = (what, links) => h("div", {}, h("dt", {}, what), h("dd", {}, links));
  const formats = (table) =>
    Object.entries(FORMATS).map(([format, text]) =>
      link(table, text, `${path}/tables/${table}?format=${format}`, `${table}.${format}`),
    );
  fill(
    byId("files"),
    job.tables.map((table) => group(table, formats(table))),
    group("job and result", link("job and result", "JSON", path, `${job.id}.json`)),
    group("charts", link("charts", "Vega-Lite", `${path}/charts`, "charts.json")),
  );
  byId("downloads").hidden = false;
}
