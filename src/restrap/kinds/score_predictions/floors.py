"""The least p-value that a comparison can earn, however narrow its bootstrap distribution.

Even if all of n units favour one model, a coin would do the same once in 2ⁿ⁻¹.
"""

import numpy as np
import polars as pl

from restrap.core.arrays import Bools
from restrap.formula.syntax import Call
from restrap.kinds.resampling.sample import Sample
from restrap.kinds.resampling.study import Finding

_OF_HITS = ("accuracy", "error_rate", "balanced_accuracy", "recall")


def least_p(finding: Finding) -> float:
    """The units are the rows or clusters or, if fewer, the cases of a rate, such as positives.

    A resample in which the difference is undefined does not show it either.
    """
    units = np.fmin(finding.drawer.reducer.total, finding.evidence.trials)
    return max(float(2 ** (1 - units)), 2 * finding.undefined_share)


def least_p_of_difference(finding: Finding) -> float:
    """Only the units on which two models differ can tell them apart, as in McNemar's test."""
    sample = finding.drawer.sample
    difference = sample.formulas.formulas[finding.line]
    assert isinstance(difference, Call)
    scores = [each for each in difference.arguments if isinstance(each, Call)]
    return float(2 ** (1 - sample.units_with(_differing_rows(sample, *scores))))


def _differing_rows(sample: Sample, model: Call, baseline: Call) -> Bools:
    truth, *ours = (sample.arguments.series[node] for node in model.arguments)
    _, *theirs = (sample.arguments.series[node] for node in baseline.arguments)
    if model.name in _OF_HITS:  # To be wrong in another way makes no difference.
        ours, theirs = [ours[0] == truth], [theirs[0] == truth]
    differs = np.any([(a != b).to_numpy() for a, b in zip(ours, theirs, strict=False)], axis=0)
    if model.name == "recall" and truth.dtype == pl.Boolean:
        differs &= truth.to_numpy()
    return np.asarray(differs)
