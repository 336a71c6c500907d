"""Tables, phrases and charts for the shapes that many results share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from restrap.core.aggregates.catalog import metric_named
from restrap.records import Comparison, Estimate, Verdict
from restrap.reports import by_name, vega, wording
from restrap.reports.by_name import Named
from restrap.reports.shapes import Cells, Chart, Words, words
from restrap.reports.text import shown
from restrap.reports.vega import Heading

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_INCONCLUSIVE = "Inconclusive means that these data cannot tell, not that the models are equal."
_ADJUSTED = "P-values and verdicts allow for the number of comparisons; intervals do not."

_RELATIONS: dict[Verdict, str] = {
    "better": "better than {}",
    "worse": "worse than {}",
    "non_inferior": "no worse than {}, within the margin",
    "inconclusive": "not shown to be either better or worse than {}",
}
_COLOURS: dict[Verdict, str] = {
    "better": "#1f8f74",
    "non_inferior": vega.BLUE,
    "inconclusive": vega.GREY,
    "worse": "#c2415d",
}
_KEYS: dict[Verdict, str] = {
    "better": "Green is better.",
    "non_inferior": "Blue is no worse, within the margin.",
    "inconclusive": "Grey is inconclusive.",
    "worse": "Red is worse.",
}


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def estimate_cells(estimate: Estimate, heading: str = "Estimate") -> Cells:
    return {
        heading: wording.value(estimate),
        f"{wording.level(estimate.interval)} interval": wording.ends(estimate.interval),
        "Std. error": wording.number(estimate.std_error),
    }


def estimates_sentence(estimates: Sequence[Estimate]) -> str:
    """Without its full stop."""
    if not estimates:
        return "There is nothing to estimate"
    said = [f"{shown(each.name)} is {wording.with_interval(each)}" for each in estimates[:2]]
    if len(estimates) > 2:
        return f"There are {len(estimates):,} estimates, and that of {said[0]}"
    return f"The estimate of {', and that of '.join(said)}"


def metric_axis(metric: str) -> str:
    return f"{metric} ({'higher' if metric_named(metric).higher_is_better else 'lower'} is better)"


def relation(verdict: Verdict, baseline: str) -> str:
    return _RELATIONS[verdict].format(baseline)


def comparison_cells(comparison: Comparison) -> Cells:
    cells = dict(estimate_cells(comparison.difference, "Difference"))
    del cells["Std. error"]
    return {
        "Model": words(comparison.model),
        "Metric": words(comparison.metric),
        **cells,
        "p": wording.p_value(comparison.p_value),
        "Verdict": Words(comparison.verdict),
    }


def interval_note(intervals_for: str) -> str:
    return f"Each score's interval is for {intervals_for[:1].lower()}{intervals_for[1:]}"


def comparison_notes(comparisons: Sequence[Comparison]) -> list[str]:
    undecided = any(each.verdict == "inconclusive" for each in comparisons)
    return [_ADJUSTED if comparisons[1:] else "", _INCONCLUSIVE if undecided else ""]


def differences(
    comparisons: Sequence[Comparison], names: Sequence[str], margin: float | None = None
) -> Chart | None:
    """Comparisons on one metric, against one baseline."""
    metric, baseline = comparisons[0].metric, shown(comparisons[0].baseline, 40)
    items = [
        Named.of(name, each.difference, group=list(_COLOURS).index(each.verdict))
        for name, each in zip(names, comparisons, strict=True)
    ]
    references = [0.0]
    found = {each.verdict for each in comparisons}
    caption = " ".join(key for verdict, key in _KEYS.items() if verdict in found)
    if margin:
        references.append(-margin if metric_named(metric).higher_is_better else margin)
        caption += " The dashed lines are no difference, and the margin."
    heading = Heading(f"Difference from {baseline} in {metric}", caption)
    axis = f"Difference in {metric_axis(metric)}"
    return by_name.intervals(
        heading, items, axis, references=references, palette=list(_COLOURS.values())
    )


def best_first(items: Iterable[T], metric: str, score: Callable[[T], float | None]) -> list[T]:
    """Those with no score come last."""
    sign = -1 if metric_named(metric).higher_is_better else 1
    return sorted(items, key=lambda item: (score(item) is None, sign * (score(item) or 0)))
