"""The kernels that rank the columns, and grow, prune and walk one tree.

A node's random draws depend on its path from the root alone. So a tree is the same whichever of its
branches are grown, and a shallow tree is the top of a deep one.
"""

from heapq import heappop, heappush
from typing import Annotated

import numpy as np

from restrap.core.arrays import (
    Array,
    Floats,
    Ints,
    IntVector,
    Layout,
    Matrix,
    OutMatrix,
    Places,
    Vector,
)
from restrap.core.draws.bits import Word, word
from restrap.core.jit import inner_helper, kernel
from restrap.core.models.trees.splitting import (
    ABSOLUTE_ERROR,
    GINI,
    ONE_ROW,
    POISSON,
    SQUARED_ERROR,
    WEIGHT,
    Node,
    Ranks,
    Rules,
    best_split,
    new_scratch,
)

UNLIMITED = 2**40

RankMatrix = Annotated[Array, Layout("uint32", 2)]
OutRanks = Annotated[Array, Layout("uint32", 2, writable=True)]
IntMatrix = Annotated[Ints, Layout("int64", 2)]


@kernel
def rank_two_valued(columns: Matrix, rows: IntVector, ranks: OutRanks, values: OutMatrix) -> Ints:
    """Ranks the columns that need no sort. Returns each one's count of high values, or else -1."""
    highs = np.empty(len(columns), np.int64)
    for column in range(len(columns)):
        line = columns[column]
        low = high = line[0]
        for value in line:
            if value != low:
                low, high = min(low, value), max(low, value)
                break
        count = others = 0
        for i in range(line.size):
            count += line[i] > low
            others += (line[i] != low) & (line[i] != high)
        highs[column] = -1 if others else count
        if not others:
            values[column, 0], values[column, min(1, line.size - 1)] = low, high
            for i in range(rows.size):
                ranks[column, i] = line[Word(rows[i])] > low
    return highs


@kernel
def rank_sorted(
    columns: Matrix, which: IntVector, orders: IntMatrix, ranks: OutRanks, values: OutMatrix
) -> Ints:
    """Ranks `columns`, which `orders` sort, into the lines `which`. Returns their spans."""
    spans = np.empty(which.size, np.int64)
    for line in range(which.size):
        rank, last = -1, np.nan
        for row in orders[line]:
            rank += columns[line, row] != last
            last = values[which[line], rank] = columns[line, row]
            ranks[which[line], row] = rank
        spans[line] = rank + 1
    return spans


@kernel
def list_rare(ranks: RankMatrix, highs: IntVector) -> tuple[Array, Ints]:
    """The `rare` and `starts` of `Ranks`."""
    width, rows = ranks.shape
    starts = np.zeros(rows + 1, np.int64)
    for column in range(width):
        for row in range(rows if highs[column] > 0 else 0):
            starts[row] += ranks[column, row] == (2 * highs[column] < rows)
    for row in range(rows):
        starts[row + 1] += starts[row]
    rare = np.empty(starts[rows], np.uint32)
    for column in range(width):
        for row in range(rows if highs[column] > 0 else 0):
            if ranks[column, row] == (2 * highs[column] < rows):
                starts[row] -= 1
                rare[starts[row]] = column
    return rare, starts


@kernel
def grow(
    ranks: RankMatrix,
    spans: IntVector,
    rare: Places,
    starts: IntVector,
    distinct: Matrix,
    target: Vector,
    class_weights: Vector,
    class_ends: IntVector,
    criterion: int,
    weighted: bool,
    least_leaf: int,
    tried: int,
    most_depth: int,
    least_split: int,
    most_leaves: int,
    wanted: Matrix,
    counts: Places,
    key: Word,
) -> tuple[Ints, Ints, Floats, Floats, Ints, Floats]:
    """The fields of a `Tree`, from rows that are each counted `counts` times.

    If `wanted` (columns, rows) has any rows, only the branches that they reach are grown. With a
    limit on the leaves, the node that gains most is split first.
    """
    table, rules = Ranks(ranks, spans, rare, starts), Rules(criterion, weighted, least_leaf, tried)
    rows, size, weight = np.empty(target.size + 1, np.uint32), 0, 0
    for row in range(target.size):
        rows[size] = row
        size, weight = size + (counts[row] > 0), weight + counts[row]
    outputs, lazy = max(class_weights.size, 1), wanted.shape[1] > 0
    guests, sides = np.arange(wanted.shape[1]), np.empty(wanted.shape[1], np.bool_)
    scratch = new_scratch(len(ranks), target.size, outputs + 1)
    node = Node(
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.uint32),
        np.empty(outputs + 1, np.int64),
        np.empty(outputs + 1, np.int64),
        np.empty(outputs + 1, np.float64),
    )

    room = 2 * min(size, most_leaves, 1 << min(most_depth, 40))
    children, columns = np.empty(room, np.int64), np.empty(room, np.int64)
    thresholds, gains = np.empty(room, np.float64), np.empty(room, np.float64)
    sizes, values = np.empty(room, np.int64), np.empty((room, outputs), np.float64)
    # The start and stop of a node's rows, the same of its wanted rows, and its depth.
    made = [((0, size, 0, guests.size, 0), key)]
    pending = [(0.0, 0, 0)]
    pending.pop()
    at = 0
    while True:
        while at < len(made):
            (start, stop, first, last, depth), key = made[at]
            children[at], columns[at], thresholds[at], gains[at] = 0, 0, 0.0, 0.0
            own, sizes[at] = rows[start:stop], stop - start
            if first < last or not lazy:
                if criterion >= GINI:
                    classes = class_weights, class_ends
                    stride = _count_classes(own, target, counts, classes, node, values[at])
                    unit = 1.0
                    if stride == 3 and criterion == GINI and not weighted:
                        # Gini's index of two classes is twice the variance of one's indicator.
                        stride, unit = _as_indicator(node, own.size), 2.0
                else:
                    stride = 2
                    unit = _sum_numbers(own, target, counts, weight, criterion, node, values[at])
                mixed = target[own[0]] < target[own[-1]]
                if mixed and depth < most_depth and own.size >= max(least_split, 2 * least_leaf):
                    found = best_split(table, own, start, node, stride, rules, key, scratch)
                    gain, column, rank = found
                    if column >= 0:
                        columns[at], gains[at] = column, gain * unit / weight
                        turn = -gains[at] if most_leaves < UNLIMITED else -float(at)
                        heappush(pending, (turn, at, rank))
            at += 1
        if not pending or at >= 2 * most_leaves - 1:
            break
        _, parent, rank = heappop(pending)
        (start, stop, first, last, depth), key = made[parent]
        column = columns[parent]
        left, above = part(rows[start:stop], ranks[column], rank, scratch.ranks, scratch.places)
        low, high = distinct[column, rank], distinct[column, above]
        threshold = thresholds[parent] = low / 2 + high / 2 if low / 2 + high / 2 < high else low
        middle = first + _part_wanted(guests[first:last], wanted[column], threshold, sides)
        children[parent] = at
        made.append(((start, start + left, first, middle, depth + 1), word(key, 0)))
        made.append(((start + left, stop, middle, last, depth + 1), word(key, 1)))
    return children[:at], columns[:at], thresholds[:at], gains[:at], sizes[:at], values[:at]


@inner_helper
def _count_classes(
    rows: Array,
    target: Floats,
    counts: Array,
    classes: tuple[Floats, Ints],
    node: Node,
    shares: Floats,
) -> int:
    """Fills in `node` and the classes' `shares`, and returns the stride of its bins."""
    for label in range(shares.size):
        shares[label] = 0.0
    (weights, ends), i, slot, tally, total = classes, Word(0), 1, 0, 0.0
    while i < Word(rows.size):
        label, own = int(target[rows[i]]), 0
        end = ends[label]
        while i < Word(rows.size) and rows[i] < end:
            count = counts[rows[i]]
            node.tallies[i], node.amounts[i], node.slots[i] = ONE_ROW + count, count, slot
            own, tally, i = own + count, tally + ONE_ROW + count, i + Word(1)
        node.totals[slot], node.ends[slot], node.class_weights[slot] = own, i, weights[label]
        shares[label] = own * weights[label]
        slot, total = slot + 1, total + shares[label]
    node.totals[0] = tally
    for label in range(shares.size):
        shares[label] /= total
    return slot


@inner_helper
def _as_indicator(node: Node, size: int) -> int:
    """Leaves the second of two classes out of the sums, and returns the stride that is left."""
    for i in range(node.ends[1], size):
        node.amounts[Word(i)], node.slots[Word(i)] = 0, 1
    node.ends[1] = size
    return 2


@inner_helper
def _sum_numbers(
    rows: Array, target: Floats, counts: Array, most: int, criterion: int, node: Node, value: Floats
) -> float:
    """Fills in `node` and its predicted `value`, and returns the unit of its gains.

    The node's range is cut into as many steps as a sum of weight `most` has room for.
    """
    low, steps = 0.0 if criterion == POISSON else target[rows[0]], 2.0**61 / most
    span = (target[rows[-1]] - low) or 1.0
    tally, total, mean = 0, 0, 0.0
    for i in range(rows.size):
        count, above = counts[rows[i]], target[rows[i]] - low
        amount = count * int(above / span * steps)
        node.tallies[i], node.amounts[i], node.slots[i] = ONE_ROW + count, amount, 1
        tally, total, mean = tally + ONE_ROW + count, total + amount, mean + count * above
    node.totals[0], node.totals[1], value[0] = tally, total, low + mean / (tally & WEIGHT)
    node.ends[1] = rows.size
    if criterion == ABSOLUTE_ERROR:
        i, excess = 0, 2 * counts[rows[0]] - (tally & WEIGHT)
        while excess < 0:
            i += 1
            excess += 2 * counts[rows[i]]
        value[0] = (target[rows[i]] + target[rows[i + (excess == 0)]]) / 2
    return float((span / steps) ** 2 if criterion == SQUARED_ERROR else span / steps)


@inner_helper
def part(rows: Array, ranks: Array, last: int, own: Array, spare: Array) -> tuple[int, int]:
    """Puts the rows up to rank `last` first, in their order. Gives their count and the next rank.

    Each row is written to both sides, since a branch here would be guessed wrong half the time.
    """
    left, right, beyond = Word(0), Word(0), np.uint32(0xFFFFFFFF)
    for i in range(rows.size):
        own[i] = ranks[rows[i]]
    for i in range(rows.size):
        row, rank = rows[i], own[i]
        rows[left] = spare[right] = row
        left, right = left + Word(rank <= last), right + Word(rank > last)
        beyond = min(beyond, np.uint32(rank - last - 1))  # Those on the left wrap around.
    for i in range(np.int64(right)):
        rows[left + Word(i)] = spare[i]
    return int(np.int64(left)), int(last + 1 + beyond)


@inner_helper
def _part_wanted(rows: Ints, column: Floats, threshold: float, sides: Array) -> int:
    left = Word(0)
    for i in range(rows.size):
        sides[i] = column[Word(rows[i])] <= threshold
    for i in range(rows.size):
        rows[i], rows[left] = rows[left], rows[i]
        left += Word(sides[i])
    return int(np.int64(left))


@kernel
def prune(
    children: IntVector,
    gains: Vector,
    sizes: IntVector,
    most_depth: int,
    least_split: int,
    most_leaves: int,
    leaf_cost: float,
) -> Ints:
    """`children`, less the splits that these limits forbid, or that do not pay for their leaves."""
    kept, depths = children.copy(), np.zeros(children.size, np.int64)
    for at in range(kept.size):
        child = kept[at]
        if child:
            depths[child] = depths[child + 1] = depths[at] + 1
            if depths[at] >= most_depth or sizes[at] < least_split or child >= 2 * most_leaves - 1:
                kept[at] = 0
    profits = np.zeros(kept.size, np.float64)
    for at in range(kept.size - 1 if leaf_cost else -1, -1, -1):
        child = kept[at]
        if child:
            profits[at] = max(gains[at] - leaf_cost + profits[child] + profits[child + 1], 0.0)
            kept[at] = child if profits[at] else 0
    for at in range(kept.size):
        if children[at] and not kept[at]:
            kept[children[at]] = kept[children[at] + 1] = 0
    return kept


@kernel
def add_predictions(
    children: IntVector,
    columns: IntVector,
    thresholds: Vector,
    values: Matrix,
    x: Matrix,
    sums: OutMatrix,
) -> None:
    """Adds to `sums` (rows, outputs) the value of the leaf that each of `x` (columns, rows) meets.

    Rows go down a level at a time, in batches, so that their reads of memory overlap.
    """
    rows, nodes = np.empty(64, np.uint64), np.empty(64, np.uint64)
    for start in range(0, len(sums), rows.size):
        size = moving = min(rows.size, len(sums) - start)
        for i in range(size):
            rows[i], nodes[i] = i, 0
        while moving and children[0]:
            still = Word(0)
            for i in range(moving):
                row = rows[still] = rows[i]
                at = nodes[row]
                right = x[Word(columns[at]), Word(start) + row] > thresholds[at]
                nodes[row] = Word(children[at] + right)
                still += Word(children[nodes[row]] > 0)
            moving = int(np.int64(still))
        for i in range(size):
            for output in range(values.shape[1]):
                sums[start + i, output] += values[nodes[i], output]
