"""Compares our forest's held-out losses with scikit-learn's, on real tables drawn by a seed.

Both get the same folds. The noise is how much our own loss varies with the forest's seed.
Run it with `python -m benchmarks.forest_accuracy`.
"""

import argparse
import warnings
from itertools import islice
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import PredefinedSplit

import restrap
from benchmarks import scripts
from benchmarks.field import tables
from benchmarks.field.recipes import Drawn
from restrap.errors import InputError

_FEWEST_ROWS, _MOST_ROWS = 100, 1500
_FOLDS = 3
_SEEDS = 6


class Compared(NamedTuple):
    table: str
    metric: str
    ours: float
    noise: float
    theirs: float

    @property
    def t(self) -> float:
        """Student's t, on one degree of freedom fewer than the seeds. Below 0, ours is better."""
        return float((self.ours - self.theirs) / (self.noise * (1 + 1 / _SEEDS) ** 0.5))


def compare(name: str, random: np.random.Generator) -> Compared | None:
    """None if the table is too small or has no target, or if either side refuses it."""
    drawn = Drawn.of(tables.load(name, random)[0], random)
    if (target := drawn.target) is None:
        return None
    frame = drawn.frame.dropna(subset=target).head(_MOST_ROWS).reset_index(drop=True)
    if len(frame) < _FEWEST_ROWS:
        return None
    folds, classes = random.permutation(len(frame)) % _FOLDS, target == drawn.label
    spec = {
        "kind": "cross_validation",
        "target": target,
        "task": "classification" if classes else "regression",
        "models": [{"type": "random_forest"}],
        "split": {"method": "predefined", "column": "the fold"},
    }
    table = frame.assign(**{"the fold": folds})
    try:
        results = [restrap.run({**spec, "seed": seed}, table) for seed in range(_SEEDS)]
        x, peer = frame[results[0].features], {"type": "random_forest", "random_state": 0}
        (theirs,) = scripts.scores(peer, x, frame[target], PredefinedSplit(folds), classes=classes)
    except (InputError, ValueError, TypeError):
        return None
    metric = results[0].ranked_by
    ours = np.array([each.models[0].scores[metric].value for each in results])
    return Compared(name, metric, ours.mean(), ours.std(ddof=1), theirs) if ours.std() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tables", type=int, default=20)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    random, ratios = np.random.default_rng(asked.seed), []
    compared = (compare(name, random) for name in tables.draw_names(asked.seed, 20 * asked.tables))
    print("| Table | Loss | Ours | scikit-learn | Ratio | t |\n|---|---|--:|--:|--:|--:|")
    for each in islice(filter(None, compared), asked.tables):
        ratios.append(each.ours / each.theirs)
        losses = f"{each.ours:.4g} | {each.theirs:.4g} | {ratios[-1]:.3f}"
        print(f"| {each.table} | {each.metric} | {losses} | {each.t:+.1f} |", flush=True)
    print(f"\nThe median ratio is {np.median(ratios):.3f}.")


if __name__ == "__main__":
    main()
