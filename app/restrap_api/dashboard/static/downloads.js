// Downloads go through fetch, because a plain link cannot send a key.

import { request } from "./api.js";
import { h, reporting, smallButton, trouble } from "./dom.js";

const FORMATS = { csv: "CSV", parquet: "Parquet", json: "JSON" };
// Without it, Excel reads a CSV file in the system's own code page.
const BYTE_ORDER_MARK = "\ufeff";

/** A button that says `format`, and saves `what` from `address` as the file `name`. */
export function downloader(what, format, address, name) {
  const save = async () => {
    const content = await (await request(address)).blob();
    const parts = format === FORMATS.csv ? [BYTE_ORDER_MARK, content] : [content];
    const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return smallButton(format, () => reporting(trouble, save), `Download ${what} as ${format}`);
}

/** A button for each format of the table at `address`. */
export const tableDownloaders = (what, address, stem = what) =>
  Object.entries(FORMATS).map(([ending, format]) =>
    downloader(what, format, `${address}?format=${ending}`, `${stem}.${ending}`),
  );
