"""Finds the best split of one node's rows, exactly, without sorting them.

Each column was ranked once. The rows add themselves to one bin for each rank, and a scan of the
bins tries every cut. A bin holds `stride` whole numbers: a tally of its rows and their weight, then
the sum of their targets or the weight of each class. Whole numbers add up alike in any order, so
two columns that part the rows alike tie exactly, and a lot decides between them.
"""

from typing import NamedTuple

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.draws.bits import Word, below, word
from restrap.core.jit import helper, inner_helper

SQUARED_ERROR, ABSOLUTE_ERROR, POISSON, GINI, ENTROPY = range(5)
# A tally counts rows in its high half, and their weight in its low half.
ONE_ROW = 1 << 32
WEIGHT = ONE_ROW - 1
_NEARLY = 1 - 1e-9


class Ranks(NamedTuple):
    """The training columns. The rows are in the order of their targets."""

    ranks: Array
    """(columns, rows): each value's place among its column's distinct values."""
    spans: Ints
    """The number of each column's distinct values."""
    rare: Array
    """For each row in turn, the two-valued columns in which it has the rarer value; or nothing."""
    starts: Ints
    """Where each row's part of `rare` starts."""


class Rules(NamedTuple):
    criterion: int
    weighted: bool
    """Whether the classes have weights."""
    least: int
    """The fewest rows in a leaf."""
    tried: int
    """How many columns each node draws."""


class Node(NamedTuple):
    """What each of a node's rows adds to a bin. One set of arrays serves every node in turn."""

    tallies: Ints
    amounts: Ints
    slots: Array
    """Where in the bin its amount goes."""
    ends: Ints
    """Where the rows of each slot end. Those of the next slot start there."""
    totals: Ints
    """The bin of all the rows."""
    class_weights: Floats
    """By slot, for the classes that the node holds."""


class Scratch(NamedTuple):
    ranks: Array
    places: Array
    bitmap: Array
    before: Array
    bins: Ints
    rare_bins: Ints
    left: Ints
    deck: Ints
    """The columns in order, but while a node is drawing from them."""
    picks: Ints
    constant: Ints
    """For each column, the start and stop of the latest node in which it was constant."""


@helper
def new_scratch(width: int, rows: int, stride: int) -> Scratch:
    return Scratch(
        np.empty(rows, np.uint32),
        np.empty(rows, np.uint32),
        np.zeros(rows // 64 + 1, np.uint64),
        np.empty(rows // 64 + 1, np.uint32),
        np.empty(rows * stride, np.int64),
        np.empty(width * stride, np.int64),
        np.empty(stride, np.int64),
        np.arange(width),
        np.empty(width, np.int64),
        np.zeros((width, 2), np.int64),
    )


@inner_helper
def best_split(
    table: Ranks,
    rows: Array,
    start: int,
    node: Node,
    stride: int,
    rules: Rules,
    key: Word,
    scratch: Scratch,
) -> tuple[float, int, int]:
    """The fall in the summed impurity, the column, and the last rank that goes left.

    `rows` begin at `start` among the tree's. The column is -1 if no split is allowed. As in
    scikit-learn, a constant column counts as drawn, but the draws go on until one varies.
    """
    width, size, whole = len(table.ranks), rows.size, node.totals[0]
    # Any column that parts two rows is the best.
    tried, at_once = (1, False) if size == 2 else (rules.tried, table.rare.size > 0)
    if at_once:
        _fill_rare_bins(table, rows, node, stride, scratch.rare_bins)
    best, best_lot, best_column, best_rank = -1.0, Word(0), -1, 0
    deck, picks, constant, drawn, varied = scratch.deck, scratch.picks, scratch.constant, 0, False
    while drawn < width and (drawn < tried or not varied):
        column = drawn
        if tried < width:
            pick = picks[drawn] = drawn + np.int64(below(word(key, 2 + drawn), width - drawn))
            column, deck[pick] = deck[pick], deck[drawn]
        drawn += 1

        span, bins, first = table.spans[Word(column)], scratch.bins, 0
        direct = span <= max(size + size // 2, 16) and rules.criterion != ABSOLUTE_ERROR
        if at_once and span == 2:
            bins, first = scratch.rare_bins, column * stride
            if bins[Word(first)] == 0 or bins[Word(first)] == whole:
                continue
        elif constant[column, 0] <= start and start + size <= constant[column, 1]:
            continue
        else:
            span = _bin_column(table.ranks[column], span, direct, rows, node, stride, scratch)
            if span == 1:
                constant[column, 0], constant[column, 1] = start, start + size
                continue
        varied = True
        gain, cut = _scan(bins, first, span - 1, node, stride, rules, best, scratch)
        lot = word(key, 2 + width + column) if gain >= best else Word(0)
        if cut >= 0 and (gain > best or lot > best_lot):
            best, best_lot, best_column = gain, lot, column
            best_rank = cut if direct else _rank_at(cut, scratch.places, scratch.ranks)
    for each in range(drawn if tried < width else 0):
        deck[picks[each]] = picks[each]
    return best, best_column, best_rank


@inner_helper
def _bin_column(
    ranks: Array, span: int, direct: bool, rows: Array, node: Node, stride: int, scratch: Scratch
) -> int:
    """Fills a bin for each rank if `direct`, or else for each place. Returns 1 for a constant."""
    bins, whole, size = scratch.bins, node.totals[0], rows.size
    if direct and span == 2:
        _fill_low_bin(ranks, rows, node, stride, bins)
        return 2 if 0 < bins[0] < whole else 1
    # On their own, these scattered reads overlap. Mixed with scattered writes, they would queue.
    for i in range(size):
        scratch.ranks[i] = ranks[rows[i]]
    span = span if direct else _place(size, scratch)
    places = scratch.ranks if direct else scratch.places
    for at in range(span * stride):
        bins[at] = 0
    for i in range(size):
        first = Word(places[i]) * Word(stride)
        bins[first] += node.tallies[i]
        bins[first + Word(1 if stride == 2 else node.slots[i])] += node.amounts[i]
    return 1 if bins[Word(places[0]) * Word(stride)] == whole else span


@inner_helper
def _place(size: int, scratch: Scratch) -> int:
    """Gives the rows `places` in the order of their ranks, with few unused. Returns their span."""
    own, places = scratch.ranks, scratch.places
    low, high = np.uint32(0xFFFFFFFF), np.uint32(0)
    for i in range(size):
        low, high = min(low, own[i]), max(high, own[i])
    span = np.int64(high) - np.int64(low) + 1
    if span <= size + size // 2:
        for i in range(size):
            places[i] = own[i] - low
        return int(span)
    if 16 * size * size < span:
        for i in range(size):
            lower, rank = np.uint32(0), own[i]
            for j in range(size):
                lower = np.uint32(lower + np.uint32(own[j] < rank))
            places[i] = lower
        return int(size)
    return _place_by_bitmap(size, int(np.int64(low)), int(np.int64(high)), scratch)


@inner_helper
def _place_by_bitmap(size: int, low: int, high: int, scratch: Scratch) -> int:
    """A row's place is the number of bits set before its rank's."""
    own, places, bitmap, before = scratch.ranks, scratch.places, scratch.bitmap, scratch.before
    for i in range(size):
        bitmap[Word(own[i] >> 6)] |= Word(1) << Word(own[i] & 63)
    first, words, count = Word(low >> 6), (high >> 6) - (low >> 6) + 1, 0
    for each in range(words):
        before[first + Word(each)] = count
        count += _bit_count(bitmap[first + Word(each)])
    for i in range(size):
        at, earlier = Word(own[i] >> 6), (Word(1) << Word(own[i] & 63)) - Word(1)
        places[i] = before[at] + _bit_count(bitmap[at] & earlier)
    for each in range(words):
        bitmap[first + Word(each)] = 0
    return count


@inner_helper
def _bit_count(bits: Word) -> int:
    """The compiler knows this for a population count, and makes it one instruction."""
    bits -= (bits >> Word(1)) & Word(0x5555555555555555)
    bits = (bits & Word(0x3333333333333333)) + ((bits >> Word(2)) & Word(0x3333333333333333))
    bits = (bits + (bits >> Word(4))) & Word(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((bits * Word(0x0101010101010101)) >> Word(56)))


@inner_helper
def _rank_at(place: int, places: Array, ranks: Array) -> int:
    i = Word(0)
    while places[i] != place:
        i += Word(1)
    return int(np.int64(ranks[i]))


@inner_helper
def _fill_low_bin(ranks: Array, rows: Array, node: Node, stride: int, bins: Ints) -> None:
    """A column with two values needs only its first bin, which can be summed in registers."""
    i, tally = Word(0), 0
    for slot in range(1, stride):
        amount, end = 0, Word(node.ends[slot])
        while i < end:
            low = np.int64(ranks[rows[i]]) - 1  # Every bit is set, or none.
            tally, amount = tally + (node.tallies[i] & low), amount + (node.amounts[i] & low)
            i += Word(1)
        bins[slot] = amount
    bins[0] = tally


@inner_helper
def _fill_rare_bins(table: Ranks, rows: Array, node: Node, stride: int, bins: Ints) -> None:
    """A bin for each two-valued column. A category then costs one step a row, not one a level."""
    for at in range(len(table.ranks) * stride):
        bins[at] = 0
    for i in range(rows.size):
        tally, amount, slot = node.tallies[i], node.amounts[i], Word(node.slots[i])
        for at in range(table.starts[rows[i]], table.starts[Word(rows[i] + 1)]):
            first = Word(table.rare[Word(at)]) * Word(stride)
            bins[first] += tally
            bins[first + slot] += amount


@inner_helper
def _scan(
    bins: Ints,
    first: int,
    cuts: int,
    node: Node,
    stride: int,
    rules: Rules,
    bar: float,
    scratch: Scratch,
) -> tuple[float, int]:
    """The best gain of a cut after one of these bins, and that bin; -1 if none can beat `bar`."""
    if rules.criterion == ABSOLUTE_ERROR:
        places = scratch.places[: node.totals[0] // ONE_ROW]
        return _scan_medians(places, node, bins, cuts, rules.least)
    if stride == 2 and rules.criterion != POISSON:
        return _scan_means(bins, first, cuts, node.totals, rules.least, bar)
    return _scan_shares(bins, first, cuts, node, stride, rules, scratch.left)


@inner_helper
def _scan_means(
    bins: Ints, first: int, cuts: int, totals: Ints, least: int, bar: float
) -> tuple[float, int]:
    """For squared error."""
    whole, total, fewest, weight = totals[0], totals[1], least * ONE_ROW, float(totals[0] & WEIGHT)
    tally, amount, best, best_cut = 0, 0, -1.0, -1
    mean, near = total / weight, _NEARLY / weight
    limit = bar * near
    for cut in range(cuts):
        tally += bins[Word(first + 2 * cut)]
        amount += bins[Word(first + 2 * cut + 1)]
        left = float(tally & WEIGHT)
        right = weight - left
        # Most cuts fail this rough test, which needs no division.
        close = (amount - mean * left) ** 2 > limit * left * right
        if close and fewest <= min(tally, whole - tally):
            gain = (amount * right - (total - amount) * left) ** 2 / (left * right * weight)
            best_cut = cut if gain > best else best_cut
            best = max(best, gain)
            limit = max(limit, gain * near)
    return best, best_cut


@inner_helper
def _scan_shares(
    bins: Ints, first: int, cuts: int, node: Node, stride: int, rules: Rules, left: Ints
) -> tuple[float, int]:
    """For Gini's index, entropy and Poisson deviance."""
    totals, plain = node.totals, rules.criterion == GINI and not rules.weighted
    best, best_cut, tally, fewest, squares = -np.inf, -1, 0, rules.least * ONE_ROW, 0
    for slot in range(1, stride):
        left[slot] = 0
        squares += totals[slot] ** 2
    weight = totals[0] & WEIGHT
    whole = squares / weight if plain else _purity(node, left, stride, 0, rules.criterion)
    for cut in range(cuts):
        at = Word(first + cut * stride)
        if bins[at] == 0:
            continue
        tally, on_left, on_right = tally + bins[at], 0, 0
        for slot in range(1, stride):
            own = left[Word(slot)] = left[Word(slot)] + bins[at + Word(slot)]
            on_left, on_right = on_left + own * own, on_right + (totals[Word(slot)] - own) ** 2
        if fewest <= min(tally, totals[0] - tally):
            if plain:
                purity = on_left / (tally & WEIGHT) + on_right / (weight - (tally & WEIGHT))
            else:
                purity = _purity(node, left, stride, tally, rules.criterion)
            best_cut = cut if purity > best else best_cut
            best = max(best, purity)
    return max(best - whole, 0.0), best_cut


@helper
def _purity(node: Node, left: Ints, stride: int, tally: int, criterion: int) -> float:
    """Minus the summed impurity of the two sides, but for terms that no cut changes."""
    both = 0.0
    for side in range(1 if tally == 0 else 0, 2):
        weight = found = 0.0
        for slot in range(1, stride):
            own = float(node.totals[slot] - left[slot] if side else left[slot])
            own *= 1.0 if criterion == POISSON else node.class_weights[slot]
            weight += own
            found += own * own if criterion == GINI else own * np.log2(own) if own else 0.0
        if criterion == POISSON:
            count = (node.totals[0] - tally if side else tally) & WEIGHT
            both += weight * np.log(weight / count) if weight else -np.inf
        else:
            both += found / weight if criterion == GINI else found - weight * np.log2(weight)
    return both


@helper
def _scan_medians(
    places: Array, node: Node, bins: Ints, cuts: int, least: int
) -> tuple[float, int]:
    """For absolute error."""
    size, ends = places.size, np.empty(cuts + 1, np.int64)
    order, filled = np.empty(size, np.int64), 0
    for place in range(cuts + 1):
        ends[place] = filled
        filled += bins[2 * place] // ONE_ROW
    for i in range(size):
        order[ends[places[i]]] = i
        ends[places[i]] += 1
    lefts, rights = _absolute_errors(order, node), _absolute_errors(order[::-1].copy(), node)
    best, best_cut = -np.inf, -1
    for cut in range(cuts):
        if least <= ends[cut] <= size - least:
            gain = lefts[size] - (lefts[ends[cut]] + rights[size - ends[cut]])
            if gain > best:
                best, best_cut = gain, cut
    return float(best), best_cut


@helper
def _absolute_errors(order: Ints, node: Node) -> Ints:
    """The error about the median of the first 0, 1, 2, … rows: their upper half less the lower.

    A node's rows are in the order of their targets, so a Fenwick tree over them finds the median.
    """
    size, weight, total, top = order.size, 0, 0, 1
    weights, amounts = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)
    errors = np.zeros(size + 1, np.int64)
    while 2 * top <= size:
        top *= 2
    for count in range(size):
        own, amount = node.tallies[order[count]] & WEIGHT, node.amounts[order[count]]
        weight, total, at = weight + own, total + amount, order[count] + 1
        while at <= size:
            weights[at] += own
            amounts[at] += amount
            at += at & -at
        middle, lower_weight, lower, step = 0, 0, 0, top
        while step:
            if middle + step <= size and 2 * (lower_weight + weights[middle + step]) <= weight:
                middle += step
                lower_weight, lower = lower_weight + weights[middle], lower + amounts[middle]
            step //= 2
        median = node.amounts[middle] // (node.tallies[middle] & WEIGHT)
        errors[count + 1] = total - 2 * lower - (weight - 2 * lower_weight) * median
    return errors
