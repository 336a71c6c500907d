// The sentence, the tables and the charts.

import { request } from "../api.js";
import { byId, fill, folded, h, hint, notice, pill, prose, scroller, smallButton } from "../dom.js";
import { downloader } from "../downloads.js";

const WARNINGS_SHOWN = 3;
const ROWS_SHOWN = 10;
const LONG_CELL = 24;

// These tables say what passed and what failed, so they go above the charts with the main one.
const DECISIONS = ["verdicts", "failures"];

export function showReport({ sentence, advice, tone, notes, warnings, tables, charts }, path) {
  const main = tables.find(({ name }) => !DECISIONS.includes(name));
  const leading = tables.filter((each) => each === main || DECISIONS.includes(each.name));
  const figures = Object.entries(charts).map(([name, chart]) => figure(name, chart, path));
  fill(
    byId("report"),
    h(
      "section",
      { class: `card answer ${tone}`, "aria-label": "Answer" },
      h("p", { class: "sentence" }, sentence),
      Boolean(advice) && h("p", { class: "advice" }, prose(advice)),
      warningList(warnings),
      leading.map((each) => table(each, path)),
      hint(prose(notes.join(" "))),
    ),
    figures.length > 0 && h("section", { class: "charts", "aria-label": "Charts" }, figures),
    tables
      .filter((each) => !leading.includes(each))
      .map((each) => h("section", { class: "card" }, table(each, path))),
  );
}

function warningList(warnings) {
  const notices = warnings.map((warning) => notice("warning", warning.message));
  const rest = notices.splice(WARNINGS_SHOWN);
  return [notices, rest.length > 0 && folded(`${rest.length} more`, rest)];
}

function table({ name, title, columns, rows }, path) {
  const heading = ({ name, role }) => h("th", { scope: "col", class: role }, name);
  const isLong = columns.map(
    ({ role }, at) => role === "text" && rows.some((row) => row[at].length > LONG_CELL),
  );
  const cell = (text, at) => {
    const { name, role } = columns[at];
    const attributes = { class: isLong[at] ? "text long" : role, "data-name": name };
    return h("td", attributes, role === "verdict" && /\w/.test(text) ? pill(text) : text);
  };
  const lines = rows.map((row) => row.map(cell));
  const region = scroller(title, columns.length <= 4 && "slim", columns.map(heading), lines);
  const body = region.querySelector("tbody");
  const rest = rows.length > ROWS_SHOWN + 2 ? [...body.rows].slice(ROWS_SHOWN) : [];
  const showRest = ({ target }) => {
    body.append(...rest);
    region.focus();
    target.remove();
  };
  for (const row of rest) row.remove();
  const more = rest.length > 0 && smallButton(`Show ${rest.length} more rows`, showRest);
  return [head(title, "CSV", `${path}/report/tables/${name}?format=csv`, `${name}.csv`), region, more];
}

const head = (title, ...download) =>
  h("div", { class: "card-head" }, h("h2", {}, title), downloader(title, ...download));

function figure(name, chart, path) {
  const address = `${path}/charts/${name}.svg`;
  const title = chart.title.text;
  const canvas = h("div", { class: "canvas" });
  keepDrawn(canvas, address, title);
  const caption = h("figcaption", {}, head(title, "SVG", address, `${name}.svg`), hint(chart.description));
  return h("figure", { class: "card", "data-chart": name }, caption, canvas);
}

/** The server draws a chart to fit, so that its text is the same size on any screen. */
function keepDrawn(canvas, address, alt) {
  let wanted;
  let timer;
  const draw = async (width) => {
    const svg = await (await request(`${address}?title=false&width=${width}`)).blob();
    if (width !== wanted) return;
    const src = URL.createObjectURL(svg);
    fill(canvas, h("img", { src, alt, onload: () => URL.revokeObjectURL(src) }));
  };
  const sizes = new ResizeObserver(() => {
    const width = Math.max(240, 20 * Math.floor(canvas.clientWidth / 20));
    if (width === wanted) return;
    clearTimeout(timer);
    const show = () => draw(width).catch((error) => fill(canvas, notice("error", error.message)));
    timer = setTimeout(show, wanted ? 250 : 0);
    wanted = width;
  });
  // A report can have a hundred charts, so each waits until it is nearly in view.
  const follow = (changes) => (changes.at(-1).isIntersecting ? sizes.observe(canvas) : sizes.disconnect());
  new IntersectionObserver(follow, { rootMargin: "600px" }).observe(canvas);
}
