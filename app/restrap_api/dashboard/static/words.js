// How names, counts and times read.

const KINDS = new Map([
  ["bootstrap", "Bootstrap"],
  ["score_predictions", "Score predictions"],
  ["leaderboard", "Leaderboard"],
  ["ratings", "Ratings"],
  ["cross_validation", "Cross-validation"],
  ["permutation_test", "Permutation test"],
  ["bootstrap_test", "Bootstrap test"],
  ["jackknife", "Jackknife"],
  ["stability", "Stability"],
]);

export function label(name) {
  const words = name.replaceAll("_", " ");
  return words[0].toUpperCase() + words.slice(1);
}

export const kindName = (kind) => KINDS.get(kind) ?? label(kind.replace(/^pp_/, "pursuit_"));

/** The commonest kinds first. */
export const inOrder = (kinds) => [
  ...[...KINDS.keys()].filter((kind) => kinds.includes(kind)),
  ...kinds.filter((kind) => !KINDS.has(kind)),
];

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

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

/** What a job is about: its labels, or else the heart of its spec. */
export function jobTitle({ kind, labels, spec }) {
  const tags = Object.entries(labels).map(([name, value]) => `${name}: ${value}`);
  const formula = spec.statistics?.join(", ") ?? spec.statistic;
  const target = spec.target ?? spec.truth;
  const subject = formula ?? (target ? `Predicting ${target}` : spec.column && `Mean of ${spec.column}`);
  return labels.example ?? (tags.join(", ") || subject || kindName(kind));
}
