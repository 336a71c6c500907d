"""Sorts scores in about linear time. A search spends most of its time here."""

import numpy as np

from restrap.core.arrays import Floats, Ints
from restrap.core.jit import helper
from restrap.core.pursuit.vectors import extremes

_BUCKETS_PER_ROW = 2
_MOVES_PER_ROW = 30


@helper
def sort_scores(scores: Floats, ordered: Floats, order: Ints) -> None:
    """Fills `ordered` with the sorted scores, and `order` with the rows that they came from."""
    _deal(scores, ordered, order)
    if not _insert(ordered, order):
        _merge_sort(ordered, order)


@helper
def _deal(scores: Floats, ordered: Floats, order: Ints) -> None:
    """A counting sort into even buckets, which leaves each score close to its place."""
    low, high = extremes(scores)
    last = _BUCKETS_PER_ROW * scores.size
    density = last / max(high - low, 1e-290)
    buckets, starts = np.empty(scores.size, dtype=np.uint32), np.zeros(last + 2, dtype=np.uint32)
    for row in range(scores.size):
        buckets[row] = min(max(int((scores[row] - low) * density), 0), last)
    for row in range(scores.size):
        starts[buckets[row] + np.uint32(1)] += 1
    total = np.uint64(0)
    for bucket in range(last + 1):
        total += starts[bucket]
        starts[bucket] = total
    for row in range(scores.size):
        place = starts[buckets[row]]
        starts[buckets[row]] += 1
        ordered[place], order[place] = scores[row], row


@helper
def _insert(ordered: Floats, order: Ints) -> bool:
    """Insertion sort. It gives up if outliers have crowded the other scores into few buckets."""
    moves = _MOVES_PER_ROW * ordered.size
    for start in range(1, ordered.size):
        if ordered[start] < ordered[start - 1]:
            score, row, place = ordered[start], order[start], start
            while place > 0 and ordered[place - 1] > score:
                ordered[place], order[place] = ordered[place - 1], order[place - 1]
                place -= 1
            ordered[place], order[place] = score, row
            moves -= start - place
            if moves < 0:
                return False
    return True


@helper
def _merge_sort(ordered: Floats, order: Ints) -> None:
    size, width = ordered.size, 1
    scores, rows = np.empty(size), np.empty(size, dtype=np.int64)
    while width < size:
        for place in range(size):
            scores[place], rows[place] = ordered[place], order[place]
        for start in range(0, size - width, 2 * width):
            middle, end = start + width, min(start + 2 * width, size)
            left, right = start, middle
            for place in range(start, end):
                if right == end or (left < middle and scores[left] <= scores[right]):
                    taken, left = left, left + 1
                else:
                    taken, right = right, right + 1
                ordered[place], order[place] = scores[taken], rows[taken]
        width *= 2
