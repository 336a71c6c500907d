"""Judges the runs of all the tables together."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from scipy.stats import binom

from benchmarks.field.trial import Run

LEVEL = 0.05
MOST_REFUSED = 0.15
# How often a kind that keeps to a rate may still exceed its bound.
FALSE_ALARM = 0.001
OVERWHELMING = 1e-6


def bound(runs: int, rate: float) -> int:
    """The largest count that chance explains."""
    return int(binom.ppf(1 - FALSE_ALARM, runs, rate))


def faults(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        for check, how in run.faults:
            yield f"{check}: {how}. {described(run)}"
        for each in run.findings:
            if each.p_value < OVERWHELMING:
                yield f"overwhelming: {each.claim}, p = {each.p_value:.1g}. {described(run)}"
    for kind, own in _by_kind(runs).items():
        shuffled = _answered_shuffles(own)
        found = [run.table for run in shuffled if run.findings]
        if len(found) > bound(len(shuffled), LEVEL):
            yield f"findings: {kind} has one in {len(found)} of {len(shuffled)} tables: {found}"
        tried = {run.table for run in own}
        refused = {run.table for run in own if run.refusal}
        if len(refused) > bound(len(tried), MOST_REFUSED):
            yield f"refusals: {kind} refuses {len(refused)} of {len(tried)} tables"


def counts(runs: Sequence[Run]) -> Iterator[str]:
    yield "| Kind | Runs | Refused | Shuffled | With a finding | Allowed | CPU seconds |"
    yield f"|---|{'--:|' * 6}"
    for kind, own in _by_kind(runs).items():
        shuffled = _answered_shuffles(own)
        found = sum(bool(run.findings) for run in shuffled)
        nulls = (len(shuffled), found, bound(len(shuffled), LEVEL)) if shuffled else ("",) * 3
        refused, seconds = sum(bool(run.refusal) for run in own), sum(run.seconds for run in own)
        yield f"| {' | '.join(map(str, (kind, len(own), refused, *nulls, round(seconds))))} |"


def refusals(runs: Sequence[Run]) -> Iterator[str]:
    """A line for each cause, the commonest first. Names and numbers do not tell causes apart."""
    causes = defaultdict(list)
    for run in runs:
        if run.refusal:
            causes[re.sub(r"'[^']*'|\d[\d,.]*", "_", run.refusal)[:50]].append(run)
    for own in sorted(causes.values(), key=len, reverse=True):
        tables, first = {run.table for run in own}, own[0]
        yield f"{len(tables):3} × {first.refusal[:150]!r} ({first.kind}, {first.table})"


def described(run: Run) -> str:
    return f"{run.table} ({run.file}){f': {json.dumps(run.spec)}' if run.spec else ''}"


def _by_kind(runs: Sequence[Run]) -> dict[str, list[Run]]:
    kinds = sorted({run.kind for run in runs})
    return {kind: [run for run in runs if run.kind == kind] for kind in kinds}


def _answered_shuffles(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.shuffled and not run.refusal]
