"""Tables, phrases and charts for the shapes that many results share."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from restrap.core.aggregates.catalog import metric_named
from restrap.records import Comparison, Estimate, Gate, Ranked, Segment, Verdict
from restrap.reports import by_name, vega, wording
from restrap.reports.by_name import Named
from restrap.reports.shapes import Cells, Chart, ReportTable, Words, words
from restrap.reports.text import shown
from restrap.reports.vega import Heading

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_PLAIN_NAME = re.compile(r"[\w .,()@%+-]{1,50}")

_INCONCLUSIVE = "Inconclusive means that these data cannot tell, not that the models are equal."
_ADJUSTED = "P-values and verdicts allow for the number of comparisons; intervals do not."

_RANKS = (
    "The ranges of ranks hold for all models at once. Ruling a model out as the best takes less "
    "evidence than naming one that beats it, so a range may reach 1 for a model that is not tied."
)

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


def metric_axis(metric: str, *, higher: bool | None = None) -> str:
    """Vega-Lite compiles an axis's title, so only a plain name may go in it."""
    name = metric if _PLAIN_NAME.fullmatch(metric) else "score"
    return f"{name} ({'higher' if _sign(metric, higher) > 0 else 'lower'} is better)"


def _sign(metric: str, higher: bool | None) -> int:
    """`higher` says which way is better, for a score that the catalog of metrics does not have."""
    return 1 if (metric_named(metric).higher_is_better if higher is None else higher) else -1


def relation(verdict: Verdict, baseline: str) -> str:
    return _RELATIONS[verdict].format(baseline)


def comparison_cells(comparison: Comparison) -> Cells:
    cells = dict(estimate_cells(comparison.difference, "Difference"))
    del cells["Std. error"]
    return {
        "Segment": words(segment_name(comparison.segment)),
        "Model": words(comparison.model),
        "Metric": words(comparison.metric),
        **cells,
        "p": wording.p_value(comparison.p_value),
        "Verdict": Words(comparison.verdict),
        "Margin": wording.number(comparison.margin),
    }


def segment_name(segment: Segment | None) -> str:
    return ", ".join(f"{column}={value}" for column, value in (segment or {}).items())


def in_segment(model: str, segment: Segment | None) -> str:
    return f"{model} [{shown(segment_name(segment), 60)}]" if segment else model


def rank_cells(model: Ranked) -> Cells:
    if model.rank_low is None:
        return {}
    low, high = model.rank_low, model.rank_high
    return {
        "Rank": str(model.rank or wording.UNDEFINED),
        "Could rank": str(low) if low == high else f"{low} to {high}",
        "Tied for best": Words("yes" if model.tied_for_best else ""),
    }


def rank_note(models: Sequence[Ranked]) -> str:
    puzzling = any(each.rank_low == 1 and not each.tied_for_best for each in models)
    return _RANKS if puzzling else ""


def gate_sentence(gate: Gate | None) -> str:
    """To go before the rest of the answer."""
    if gate is None:
        return ""
    if gate.passed:
        return "The gate passes. "
    first, more = gate.failures[0], len(gate.failures) - 1
    return (
        f"The gate fails: on {shown(first.metric, 40)}, "
        f"{in_segment(shown(first.model, 40), first.segment)} is "
        f"{relation(first.verdict, shown(first.baseline, 40))}"
        f"{f', and {more:,} more fall short' if more > 1 else ', and 1 more falls short' * more}. "
    )


def failures_table(gate: Gate | None) -> ReportTable:
    return ReportTable.of("What stops the gate", gate.failures if gate else [], comparison_cells)


def interval_note(intervals_for: str) -> str:
    return f"Each score's interval is for {intervals_for[:1].lower()}{intervals_for[1:]}"


def comparison_notes(comparisons: Sequence[Comparison]) -> list[str]:
    undecided = any(each.verdict == "inconclusive" for each in comparisons)
    return [_ADJUSTED if comparisons[1:] else "", _INCONCLUSIVE if undecided else ""]


def differences(
    comparisons: Sequence[Comparison],
    names: Sequence[str],
    margin: float | None = None,
    *,
    higher: bool | None = None,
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
        references.append(-margin * _sign(metric, higher))
        caption += " The dashed lines are no difference, and the margin."
    heading = Heading(f"Difference from {baseline} in {shown(metric)}", caption)
    axis = f"Difference in {metric_axis(metric, higher=higher)}"
    return by_name.intervals(
        heading, items, axis, references=references, palette=list(_COLOURS.values())
    )


def best_first(
    items: Iterable[T],
    metric: str,
    score: Callable[[T], float | None],
    *,
    higher: bool | None = None,
) -> list[T]:
    """Those with no score come last."""
    sign = -_sign(metric, higher)
    return sorted(items, key=lambda item: (score(item) is None, sign * (score(item) or 0)))
