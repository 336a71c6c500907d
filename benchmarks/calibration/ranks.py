"""How often a ranking orders equal models, leaves out the best, or misses a true score."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter
from scipy.special import expit, ndtri

import restrap
from benchmarks.calibration.populations import Columns
from benchmarks.calibration.tables import Table, coverage, size

Random = np.random.Generator
Floats = NDArray[np.float64]
# A table, the spec's fields for it, and each model's true score.
Drawn = tuple[Columns, dict[str, Any], Floats]

_POINTS = 400 / np.log(10)


def _names(models: int) -> list[str]:
    return [f"m{each}" for each in range(models)]


def _wide(scores: Floats, truth: float, **columns: Any) -> Drawn:
    names = _names(len(scores))
    fields = {"kind": "leaderboard", "models": names}
    return dict(zip(names, scores, strict=True)) | columns, fields, np.full(len(scores), truth)


def _long(scores: Floats, truth: Floats, **columns: Any) -> Drawn:
    """`scores` is (models, items, samples)."""
    model, item, _ = np.indices(scores.shape).reshape(3, -1)
    table = {"model": np.array(_names(len(scores)))[model], "item": item, "score": scores.ravel()}
    return table | columns, {"kind": "leaderboard"}, truth


def _abilities(random: Random, models: int, items: int) -> Floats:
    """Standard normal, and half of it is the item's difficulty."""
    return (random.normal(size=items) + random.normal(size=(models, items))) / 2**0.5


def _passes(random: Random, models: int, items: int, rate: float = 0.6) -> Drawn:
    return _wide(1.0 * (_abilities(random, models, items) < ndtri(rate)), rate)


def _repeated(random: Random, models: int, items: int, rate: float) -> Drawn:
    """Most of the luck is the item's, so a few items fail nearly every time."""
    luck = random.normal(size=(models, items, 8))
    ability = 0.8**0.5 * _abilities(random, models, items)[..., None] + 0.2**0.5 * luck
    return _long(1.0 * (ability < ndtri(rate)), np.full(models, rate))


def _clustered(random: Random, models: int, sizes: list[int], rate: float = 0.6) -> Drawn:
    passage = np.arange(len(sizes)).repeat(sizes)
    shared = _abilities(random, models, len(sizes))[:, passage]
    ability = (shared + _abilities(random, models, passage.size)) / 2**0.5
    return _wide(1.0 * (ability < ndtri(rate)), rate, document=passage)


def _tasks(random: Random, models: int) -> Drawn:
    task, rates = np.arange(3).repeat([5, 30, 300]), np.array([0.4, 0.9, 0.6])
    passed = _abilities(random, models, task.size) < ndtri(rates[task])
    return _wide(1.0 * passed, rates.mean(), task=task)


def _normal(random: Random, models: int, items: int) -> Drawn:
    return _wide(_abilities(random, models, items), 0)


def _lognormal(random: Random, models: int, items: int) -> Drawn:
    return _wide(np.exp(_abilities(random, models, items)), np.exp(0.5))


def _unlike(random: Random, models: int, items: int) -> Drawn:
    """Every other model's losses are steady, and the rest are exponential."""
    losses = random.exponential(size=(models, items))
    losses[::2] = random.normal(1, 0.2, losses[::2].shape)
    return _wide(losses, 1)


def _rare_claims(random: Random, items: int, sigma: float) -> Drawn:
    """One model's losses are steady, and the other's are 0 on all but one item in fifty."""
    mean = 0.02 * np.exp(sigma**2 / 2)
    claims = (random.random(items) < 0.02) * random.lognormal(0, sigma, items)
    return _wide(np.array([mean * random.uniform(0.5, 1.5, items), claims]), mean)


def _seeded(random: Random, seeds: int, luck: float) -> Drawn:
    """Two methods on 1,000 items. `luck` is the spread of a run's ability."""
    ability = _abilities(random, 2, 1000)[..., None] + random.normal(size=(2, 1000, seeds))
    passed = ability + luck * random.normal(size=(2, 1, seeds)) > 0
    return _long(1.0 * passed, np.full(2, 0.5), seed=np.resize(np.arange(seeds), passed.size))


def _rated_apart(random: Random, raters: int) -> Drawn:
    """Each of two models has its own raters, some more lenient than others."""
    rater = random.integers(raters, size=(2, 300)) + np.array([[0], [raters]])
    scores = _abilities(random, 2, 300) + 0.5 * random.normal(size=2 * raters)[rater]
    return _long(scores[..., None], np.zeros(2), rater_id=rater.ravel())


def _fold_scores(random: Random, repeats: int) -> Drawn:
    """The mse of two lines in five folds of 200 rows. Each has one of two like features."""
    x = random.normal(size=(2, 200))
    y, scores = x.sum(axis=0) + random.normal(size=200), []
    for tested in (it for _ in range(repeats) for it in random.permutation(200).reshape(5, -1)):
        lines = (np.polyfit(np.delete(each, tested), np.delete(y, tested), 1) for each in x)
        errors = (y[tested] - np.polyval(it, own[tested]) for it, own in zip(lines, x, strict=True))
        scores.append([np.mean(each**2) for each in errors])
    repeat, fold = np.divmod(np.arange(5 * repeats), 5)
    return _wide(np.transpose(scores), 2 * (1 + 2 / 160), repeat=repeat, fold=fold)


def _first_favoured(random: Random, advantage: float) -> Drawn:
    """Of four equal models, one is shown first in over half the votes."""
    first, names = random.choice(4, 3000, p=[0.55, 0.15, 0.15, 0.15]), np.array(_names(4))
    second = (first + random.integers(1, 4, first.size)) % 4
    winner = np.where(random.random(first.size) < advantage, "model_a", "model_b")
    table = {"model_a": names[first], "model_b": names[second], "winner": winner}
    return table, {"kind": "ratings"}, np.full(4, 1000.0)


def _in_time(random: Random, models: int, times: int, rho: float) -> Drawn:
    errors = lfilter([(1 - rho**2) ** 0.5], [1, -rho], _abilities(random, models, times + 100))
    dates = np.datetime64("2020-01-01") + np.arange(times)
    return _wide(np.abs(errors[:, 100:]), (2 / np.pi) ** 0.5, date=dates)


def _judged(random: Random, models: int, items: int, labels: int, rate: float = 0.6) -> Drawn:
    """The judge passes from a twentieth to half of the wrong answers, by the model."""
    right = _abilities(random, models, items) < ndtri(rate)
    lenient = np.linspace(0.05, 0.5, models)[:, None]
    judged = random.random(right.shape) < np.where(right, 0.95, lenient)
    human = np.where(np.arange(items) < labels, right, np.nan).ravel()
    table, fields, truth = _long(1.0 * judged[..., None], np.full(models, rate), human=human)
    return table, fields | {"human": "human"}, truth


def _votes(
    random: Random, models: int, votes: int, spread: float = 0, voters: int = 0, length: float = 0
) -> Drawn:
    """Models are equal two by two. Voters' tastes average out only if `spread` is 0."""
    strengths = spread * (np.arange(models) // 2 - (models - 2) / 4)
    first = random.integers(models, size=votes)
    second = (first + random.integers(1, models, votes)) % models
    log_odds, table = strengths[first] - strengths[second], {}
    if voters:
        activity = random.lognormal(0, 0.7, voters)
        voter = table["voter_id"] = random.choice(voters, votes, p=activity / activity.sum())
        tastes = random.normal(0, 0.7, (voters, models))
        log_odds += tastes[voter, first] - tastes[voter, second]
    if length:
        table["longer"] = (first % 2 - second % 2) + random.normal(size=votes)
        log_odds += length * table["longer"]
    wins = random.random(votes) < expit(log_odds)
    # Two games that end apart make a tie, which leaves the expected share of the win as it was.
    tied = (random.random(votes) < 0.3) & (wins != (random.random(votes) < expit(log_odds)))
    names = np.array(_names(models))
    winner = np.where(tied, "tie", np.where(wins, "model_a", "model_b"))
    table |= {"model_a": names[first], "model_b": names[second], "winner": winner}
    fields = {"kind": "ratings", "controls": ["longer"] * bool(length)}
    return table, fields, 1000 + _POINTS * strengths


def _predictions(random: Random, models: int, rows: int, metric: str) -> Drawn:
    truth, names = np.arange(rows) % 2, _names(models)
    scores = truth + _abilities(random, models, rows)
    made = {"rmse": scores, "roc_auc": scores, "accuracy": scores > 0.5}[metric]
    fields = {"kind": "score_predictions", "truth": "y", "predictions": names}
    fields |= {"metrics": [metric], "resamples": 999}  # type: ignore[dict-item]
    value = {"rmse": 1.0, "roc_auc": 0.7602499, "accuracy": 0.6914625}[metric]
    return dict(zip(names, made, strict=True)) | {"y": truth}, fields, np.full(models, value)


def _validated(random: Random, rows: int) -> Drawn:
    """The target is a coin, so every model is right half the time."""
    table = {f"x{each}": random.normal(size=rows) for each in range(4)}
    models: list[dict[str, Any]] = [{"type": "logistic"}, {"type": "lda"}]
    models += [{"type": "knn", "n_neighbors": k} for k in (1, 3, 9)]
    named = [each | {"name": name} for each, name in zip(models, _names(5), strict=True)]
    fields = {"kind": "cross_validation", "target": "y", "models": named, "metrics": ["accuracy"]}
    return table | {"y": random.random(rows) < 0.5}, fields, np.full(5, 0.5)


@dataclass(frozen=True)
class Study:
    name: str
    draw: Callable[[Random], Drawn]
    fields: dict[str, Any] = field(default_factory=dict)

    def row(self, samples: int) -> list[str]:
        random = np.random.default_rng(list(self.name.encode()))
        ordered, tied, covered = np.mean([self._trial(random, at) for at in range(samples)], axis=0)
        best = f"{100 * tied:.1f}" if tied >= 0.94 else f"**{100 * tied:.1f}**"
        return [self.name, size(ordered), best, coverage(covered, 30)]

    def _trial(self, random: Random, seed: int) -> tuple[bool, float, float]:
        table, fields, values = self.draw(random)
        outcome = restrap.compute(fields | self.fields | {"seed": seed}, table)
        truth = dict(zip(_names(values.size), values, strict=True))
        pairs = outcome.tables["pairs"]().select("model", "baseline", "difference", "verdict")
        ordered = any(
            verdict != "inconclusive" and (truth[model] - truth[baseline]) * difference <= 0
            for model, baseline, difference, verdict in pairs.iter_rows()
        )
        best = [name for name, value in truth.items() if value == values.max()]
        ends = [(it.name, next(iter(it.scores.values())).interval) for it in outcome.result.models]
        held = [it.low is not None and it.low <= truth[name] <= it.high for name, it in ends]
        return ordered, np.isin(best, outcome.result.tied_for_best).mean(), float(np.mean(held))


def _study(name: str, draw: Callable[..., Drawn], *given: Any, **fields: Any) -> Study:
    return Study(name, partial(_drawn, draw, given), fields)


def _drawn(draw: Callable[..., Drawn], given: tuple[Any, ...], random: Random) -> Drawn:
    return draw(random, *given)


_UNEVEN = [1, 2, 3, 5, 8, 40] * 4
STUDIES = [
    *(
        _study(f"0/1 scores, {models} models, {items} items", _passes, models, items)
        for models, items in [*product((2, 10), (20, 100, 500)), (40, 20), (40, 200)]
    ),
    _study("97% right, 10 models, 20 items", _passes, 10, 20, 0.97),
    _study("97% right, 10 models, 200 items", _passes, 10, 200, 0.97),
    _study("95% right, 8 samples of 20 items", _repeated, 5, 20, 0.95),
    _study("60% right, 8 samples of 50 items", _repeated, 5, 50, 0.6),
    _study("Tasks of 5, 30 and 300 items", _tasks, 5, task="task"),
    _study("10 clusters of 20", _clustered, 10, [20] * 10, cluster="document"),
    _study("24 clusters of 1 to 40", _clustered, 10, _UNEVEN, cluster="document"),
    _study("95% right, 20 clusters of 10", _clustered, 5, [10] * 20, 0.95, cluster="document"),
    _study("40 clusters of 5, not declared", _clustered, 5, [5] * 40),
    _study("Normal scores, 2 models, 20 items", _normal, 2, 20),
    _study("Normal scores, 40 models, 20 items", _normal, 40, 20),
    _study("Lognormal losses, 20 items", _lognormal, 5, 20, better="lower"),
    _study("Lognormal losses, 200 items", _lognormal, 5, 200, better="lower"),
    _study("Steady against skewed losses, 20 items", _unlike, 6, 20, better="lower"),
    _study("Steady against skewed losses, 200 items", _unlike, 6, 200, better="lower"),
    _study("Steady against 10 lognormal losses in 500", _rare_claims, 500, 1, better="lower"),
    _study("Steady against 20 lognormal(0, 2) in 1,000", _rare_claims, 1000, 2, better="lower"),
    _study("2 seeds, whose scores differ by 1 point", _seeded, 2, 0.035),
    _study("2 seeds, whose scores differ by 3 points", _seeded, 2, 0.1),
    _study("3 seeds, whose scores differ by 3 points", _seeded, 3, 0.1),
    _study("5 seeds, whose scores differ by 1 point", _seeded, 5, 0.035),
    _study("5 seeds, whose scores differ by 3 points", _seeded, 5, 0.1),
    _study("Each model has its own 5 raters", _rated_apart, 5),
    _study("Each model has its own 20 raters", _rated_apart, 20),
    _study("The scores of 5 folds", _fold_scores, 1, better="lower"),
    _study("The scores of 10 × 5 folds", _fold_scores, 10, better="lower"),
    _study("Losses on 50 days, ρ = 0.7", _in_time, 5, 50, 0.7, better="lower", scheme="stationary"),
    _study(
        "Losses on 300 days, ρ = 0.9", _in_time, 5, 300, 0.9, better="lower", scheme="stationary"
    ),
    _study("Losses on 300 days, ρ = 0.7, not declared", _in_time, 5, 300, 0.7, better="lower"),
    _study("Judged, 20 labels in 300", _judged, 4, 300, 20),
    _study("Judged, 100 labels in 1,000", _judged, 4, 1000, 100),
    _study("Judged, 93% right, 50 labels in 500", _judged, 4, 500, 50, 0.93),
    _study("Rated, 2 models, 30 votes", _votes, 2, 30),
    _study("Rated, 10 models, 150 votes", _votes, 10, 150),
    _study("Rated, 10 unequal models, 300 votes", _votes, 10, 300, 0.7),
    _study("Rated, 20 models, 5,000 votes", _votes, 20, 5000),
    _study("Rated, 10 voters", _votes, 6, 1000, 0, 10, cluster="voter_id"),
    _study("Rated, 50 voters, not declared", _votes, 6, 2000, 0, 50),
    _study("Rated, with a control for length", _votes, 6, 1000, 0.3, 0, 0.8),
    _study("Rated, the first side wins 53%", _first_favoured, 0.53),
    _study("Rated, the first side wins 62%", _first_favoured, 0.62),
    *(
        _study(f"The gate, 5 models, `{metric}`, 200 rows", _predictions, 5, 200, metric)
        for metric in ("rmse", "roc_auc", "accuracy")
    ),
    _study("Cross-validation, 5 models, 100 rows", _validated, 100),
]
TABLE = Table(
    "Ranks",
    ["Table", "Some pair is falsely ordered", "The best is tied", "Scores covered"],
    [each.row for each in STUDIES],
)
