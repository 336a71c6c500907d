// How kinds, fields, jobs, counts and times read.

// Each kind's name, and the question that it answers. The commonest come first.
const KINDS = new Map([
  ["score_predictions", ["Score predictions", "Is the new model better?"]],
  ["leaderboard", ["Leaderboard", "Which model tops the benchmark?"]],
  ["ratings", ["Ratings", "Which model do voters prefer?"]],
  ["cross_validation", ["Cross-validation", "Which model should I train?"]],
  ["stability", ["Stability", "Would my findings hold on other data?"]],
  ["bootstrap", ["Bootstrap", "How sure is this number?"]],
  ["permutation_test", ["Permutation test", "Could this be chance?"]],
  ["bootstrap_test", ["Bootstrap test", "Do the means differ?"]],
  ["jackknife", ["Jackknife", "Which rows sway this number?"]],
  ["pp_clustering", ["Pursuit clustering", "How do the rows rank and group?"]],
  ["pp_dynamic_clustering", ["Pursuit dynamic clustering", "Which grades do the rows fall into?"]],
  ["pp_components", ["Pursuit components", "What one score sums up these columns?"]],
  ["pp_decision", ["Pursuit decision", "Which action should I take?"]],
  ["pp_regression", ["Pursuit regression", "What shape links the columns to a number?"]],
  ["pp_discriminant", ["Pursuit discriminant", "What tells these classes apart?"]],
]);

// Fields whose names are terms of art. A whole path comes before a bare name.
const FIELDS = new Map([
  ["baseline", "Compare with"],
  ["by", "Break down by"],
  ["cluster", "Rows belong together by"],
  ["cost", "Lower is better in"],
  ["derive", "New columns"],
  ["features", "Columns to use"],
  ["id", "Rows are named by"],
  ["margin", "Loss that you can accept"],
  ["notify", "Address to call at the end"],
  ["positive", "Class to detect"],
  ["require", "Verdict needed to pass"],
  ["strata", "Resample within"],
  ["target", "Column to predict"],
  ["truth", "True values"],
  ["variants.target", "Form of the target"],
  ["where", "Keep rows where"],
]);

/** `max_depth` or `MaxDepth` as "Max depth". */
export function spaced(name) {
  const words = name.replace(/(?<=[a-z])[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
  return words.charAt(0).toUpperCase() + words.slice(1).replaceAll("_", " ");
}

export const fieldName = (path) =>
  FIELDS.get(path.join(".")) ?? FIELDS.get(path.at(-1)) ?? spaced(path.at(-1));
export const kindName = (kind) => KINDS.get(kind)?.[0] ?? spaced(kind);
export const question = (kind) => KINDS.get(kind)?.[1] ?? spaced(kind);

export const inOrder = (kinds) => [
  ...[...KINDS.keys()].filter((kind) => kinds.includes(kind)),
  ...kinds.filter((kind) => !KINDS.has(kind)),
];

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Those of the parts that are there, with dots between. */
export const dotted = (...parts) =>
  parts
    .filter(Boolean)
    .flatMap((part) => [" · ", part])
    .slice(1);

export const when = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** The time of day if it is today, and otherwise the day. */
export function briefly(time) {
  const moment = new Date(time);
  const today = moment.toDateString() === new Date().toDateString();
  const style = today ? { timeStyle: "short" } : { month: "short", day: "numeric" };
  return moment.toLocaleString(undefined, style);
}

export const percent = (share) => `${Math.floor(100 * share)}%`;

export function duration(start, end) {
  const seconds = (new Date(end) - new Date(start)) / 1000;
  if (seconds >= 120) return `${Math.round(seconds / 60)} min`;
  return `${seconds.toFixed(seconds < 10 ? 2 : 0)} s`;
}

/** An example's own title holds only on the example's data. */
export const jobTitle = ({ kind, title, labels, spec }) =>
  (!spec.dataset && labels.example) || title || kindName(kind);

export const jobLabels = ({ labels: { example, ...others } }) =>
  Object.entries(others).map(([name, value]) => `${name}: ${value}`);

export const datasetSize = ({ rows, columns }) =>
  `${counted(rows, "row")}, ${counted(columns.length, "column")}`;

/** The reading options, which are all that tells two readings of one file apart. */
export function readWith({ options = {} }) {
  const spelled = (value) => Array.from([value].flat(), (each) => JSON.stringify(each)).join(" ");
  const given = Object.entries(options).map(([name, value]) => `${name} ${spelled(value)}`);
  return given.length > 0 && `read with ${given.join(", ")}`;
}
