"""Scans that try every threshold on a score, and that cut probabilities into bins of equal mass."""

import numpy as np

from restrap.core.aggregates.scan import PRECISION, RECALL, SPECIFICITY, Scan
from restrap.core.arrays import Bools, Floats, Ints, IntVector, Matrix, OutIntMatrix, Places, Vector
from restrap.core.jit import kernel, summing_kernel

_ROUNDING = 1e-12  # So that 8 of 10 reaches 0.8, however the weights were added up.


def best_rate(gain: int, held: int, floors: Floats, score: Floats, positive: Bools) -> Scan:
    """For each of the rising `floors`: the most of one rate while another is held at or above it.

    It is 0 if no threshold does that, and NaN without the classes that the rates need.
    """
    negatives, positives = (np.flatnonzero(each) for each in (~positive, positive))
    negatives, positives = (each[np.argsort(-score[each])] for each in (negatives, positives))
    alarms = (-score[negatives]).searchsorted(-score[positives], "right").astype(np.uint32)
    floors = floors - _ROUNDING
    return Scan(
        np.concatenate([negatives, positives]),
        lambda weights, _: _best_rates(weights, alarms, gain, held, floors),
        smooth=False,
    )


@kernel
def _best_rates(weights: Matrix, alarms: Places, gain: int, held: int, floors: Vector) -> Floats:
    """Negatives come first. A threshold at each positive calls so many of them: its `alarms`.

    No other threshold can do better. Nor can a positive that is not the last of its tie.
    """
    negatives = weights.shape[1] - alarms.size
    best, running = np.zeros((len(weights), floors.size + 1)), np.zeros(negatives + 1)
    hits, rates = np.empty(alarms.size), np.empty((3, alarms.size))
    for line in range(len(weights)):
        wrong = right = 0.0
        for row in range(negatives):
            running[row + 1] = wrong = wrong + weights[line, row]
        for row in range(alarms.size):
            hits[row] = right = right + weights[line, negatives + row]
        for row in range(alarms.size):
            called = running[alarms[row]]
            rates[RECALL, row] = hits[row] / right
            rates[PRECISION, row] = hits[row] / max(hits[row] + called, 1e-300)
            rates[SPECIFICITY, row] = 1 - called / wrong
        met = 0  # How many of the floors the threshold meets.
        for row in range(alarms.size):
            while met < floors.size and rates[held, row] >= floors[met]:
                met += 1
            while met > 0 and rates[held, row] < floors[met - 1]:
                met -= 1
            best[line, met] = max(best[line, met], rates[gain, row])
        for met in range(floors.size - 1, 0, -1):
            best[line, met] = max(best[line, met], best[line, met + 1])
        if right == 0 or (wrong == 0 and held == SPECIFICITY):
            best[line] = np.nan
    return best[:, 1:]


def binned(bins: int, probability: Floats, *columns: Floats) -> Scan:
    """In each bin: the weight, and then the sum of each column. Tied rows share a bin."""
    order = np.argsort(probability)
    values = probability[order]
    ends = values.searchsorted(values, "right")
    terms = np.array([np.ones(order.size), *(each[order] for each in columns)])

    def edges(weights: Floats) -> Ints:
        return _edges(weights, weights.sum(axis=1), ends, bins)

    def reduce(weights: Floats, _: Floats) -> Floats:
        return _bin_sums(weights, terms, edges(weights)).reshape(len(weights), -1)

    def pullback(weights: Floats, _: Floats, adjoint: Floats) -> Floats:
        """With the bins held as they are."""
        sizes = np.diff(edges(weights))
        by_bin = adjoint.reshape(len(weights), len(terms), bins)
        spread = (each.repeat(size, axis=1) for each, size in zip(by_bin, sizes, strict=True))
        return np.array([(each * terms).sum(axis=0) for each in spread])

    return Scan(order, reduce, smooth=False, pullback=pullback)


@kernel
def _edges(weights: Matrix, totals: Vector, ends: IntVector, bins: int) -> Ints:
    """A tie goes in the bin where it begins. `ends` has where each row's tie ends."""
    edges = np.full((len(weights), bins + 1), ends.size)
    for line in range(len(weights)):
        step, passed, row = totals[line] / bins, 0.0, 0
        for place in range(bins):
            mass = place * step * (1 - _ROUNDING)
            while row < ends.size and passed < mass:
                row, passed = row + 1, passed + weights[line, row]
            edges[line, place] = ends[row - 1] if row else 0
    return edges


@summing_kernel
def _bin_sums(weights: Matrix, terms: Matrix, edges: OutIntMatrix) -> Floats:
    sums = np.empty((len(weights), len(terms), edges.shape[1] - 1))
    for line in range(len(weights)):
        for place in range(edges.shape[1] - 1):
            first, stop = edges[line, place], edges[line, place + 1]
            for term in range(len(terms)):
                counts, values, total = weights[line, first:stop], terms[term, first:stop], 0.0
                for row in range(counts.size):
                    total += counts[row] * values[row]
                sums[line, term, place] = total
    return sums
