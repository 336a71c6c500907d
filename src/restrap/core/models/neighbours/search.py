"""The kernels that find each query's nearest points, by a k-d tree or by sifting all of them.

A query keeps a heap of distances, each with a tag that says when its point was met. Of two points
at one distance, the first met is the nearer, and the order of meeting does not depend on how many
are wanted. So the nearest twenty always begin with the nearest five. Distances are left raised to
the Minkowski power.
"""

from typing import Annotated

import numpy as np

from restrap.core.arrays import (
    Array,
    Floats,
    Ints,
    IntVector,
    Layout,
    Matrix,
    OutIntMatrix,
    OutMatrix,
)
from restrap.core.jit import inner_helper, kernel, summing_inner_helper

_LEAF = 24
_RUN = 64
# A box's distance is summed in another order than those of its points.
_NEARLY = 1 - 1e-12

Singles = Annotated[Array, Layout("float32", 2)]


@kernel
def build_tree(points: OutMatrix) -> tuple[Ints, tuple[Ints, Ints, Ints, Floats, Floats]]:
    """Halves the points' box across its longest side, again and again, and reorders them to suit.

    Returns where each point came from; then each node's start, stop, first child and two corners.
    """
    count, width = points.shape
    origins, children = np.arange(count), np.empty(2 * count, np.int64)
    starts, stops = np.empty(2 * count, np.int64), np.empty(2 * count, np.int64)
    lows, highs = np.empty((2 * count, width)), np.empty((2 * count, width))
    starts[0], stops[0], node, made = 0, count, 0, 1
    while node < made:
        start, stop, low, high = starts[node], stops[node], lows[node], highs[node]
        for column in range(width):
            low[column], high[column] = np.inf, -np.inf
        for point in points[start:stop]:
            for column in range(width):
                low[column] = min(low[column], point[column])
                high[column] = max(high[column], point[column])
        children[node] = made if stop - start > _LEAF else 0
        if children[node]:
            side = 0
            for column in range(width):
                side = column if high[column] - low[column] > high[side] - low[side] else side
            cut, middle = low[side] / 2 + high[side] / 2, start
            for row in range(start, stop):
                if points[row, side] < cut:
                    origins[row], origins[middle] = origins[middle], origins[row]
                    a, b = points[row], points[middle]
                    for column in range(width):
                        a[column], b[column] = b[column], a[column]
                    middle += 1
            middle = middle if start < middle < stop else (start + stop) // 2
            starts[made], stops[made] = start, middle
            starts[made + 1], stops[made + 1] = middle, stop
            made += 2
        node += 1
    return origins, (starts[:made], stops[:made], children[:made], lows[:made], highs[:made])


@kernel
def search_tree(
    points: Matrix,
    starts: IntVector,
    stops: IntVector,
    children: IntVector,
    lows: Matrix,
    highs: Matrix,
    power: int,
    queries: Matrix,
    distances: OutMatrix,
    tags: OutIntMatrix,
) -> int:
    """Fills the heaps, and counts the leaves visited. A tag modulo `len(points)` is its point."""
    nodes, gaps, leaves = np.empty(starts.size, np.int64), np.empty(starts.size), 0
    for query in range(len(queries)):
        nodes[0], gaps[0], waiting, visit = 0, 0.0, 1, 0
        while waiting:
            waiting -= 1
            node = nodes[waiting]
            if gaps[waiting] * _NEARLY >= distances[query, 0]:
                continue
            child = children[node]
            if child:
                left = _gap(lows, highs, child, queries, query, power)
                right = _gap(lows, highs, child + 1, queries, query, power)
                nodes[waiting], gaps[waiting] = child + (right >= left), max(left, right)
                nodes[waiting + 1], gaps[waiting + 1] = child + (right < left), min(left, right)
                waiting += 2
                continue
            for point in range(starts[node], stops[node]):
                distance = _distance(points, point, queries, query, power)
                if distance < distances[query, 0]:
                    _replace_top(distances, tags, query, tags.shape[1], distance, visit + point)
            visit, leaves = visit + len(points), leaves + 1
    return leaves


@kernel
def sift(
    bounds: Singles,
    unit: float,
    points: Matrix,
    first: int,
    queries: Matrix,
    distances: OutMatrix,
    tags: OutIntMatrix,
) -> None:
    """Offers the heaps the points from `first` on, but for those that are plainly too far.

    A squared distance is at least `unit` times its entry in `bounds` (queries, points).
    """
    for query in range(len(queries)):
        line, limit = bounds[query], np.float32(distances[query, 0] / unit)
        for start in range(0, line.size, _RUN):
            run, far = line[start : start + _RUN], np.int32(0)
            for at in range(run.size):
                far = np.int32(far + np.int32(run[at] > limit))
            for at in range(run.size if far < run.size else 0):
                if run[at] > limit:
                    continue
                point = first + start + at
                distance = _distance(points, point, queries, query, 2)
                if distance < distances[query, 0]:
                    _replace_top(distances, tags, query, tags.shape[1], distance, point)
                    limit = np.float32(distances[query, 0] / unit)


@kernel
def sift_back(
    bounds: Singles,
    unit: float,
    points: Matrix,
    first: int,
    queries: Matrix,
    distances: OutMatrix,
    tags: OutIntMatrix,
) -> None:
    """As `sift`, but `bounds` is (points, queries)."""
    limits = np.empty(len(queries), np.float32)
    for query in range(len(queries)):
        limits[query] = distances[query, 0] / unit
    for point in range(first, first + len(bounds)):
        for start in range(0, limits.size, _RUN):
            run, own, far = bounds[point - first, start : start + _RUN], limits[start:], np.int32(0)
            for at in range(run.size):
                far = np.int32(far + np.int32(run[at] > own[at]))
            for at in range(run.size if far < run.size else 0):
                if run[at] > own[at]:
                    continue
                query = start + at
                distance = _distance(points, point, queries, query, 2)
                if distance < distances[query, 0]:
                    _replace_top(distances, tags, query, tags.shape[1], distance, point)
                    own[at] = distances[query, 0] / unit


@kernel
def sort_heaps(distances: OutMatrix, tags: OutIntMatrix) -> None:
    for query in range(len(tags)):
        for last in range(tags.shape[1] - 1, 0, -1):
            distance, tag = distances[query, last], tags[query, last]
            distances[query, last], tags[query, last] = distances[query, 0], tags[query, 0]
            _replace_top(distances, tags, query, last, distance, tag)


@inner_helper
def _replace_top(
    distances: Floats, tags: Ints, query: int, size: int, distance: float, tag: int
) -> None:
    keys, own, at, one = distances[query], tags[query], np.uint64(0), np.uint64(1)
    child = one
    while child < np.uint64(size):
        other = min(child + one, np.uint64(size - 1))
        later = (keys[other] == keys[child]) & (own[other] > own[child])
        child += np.uint64((keys[other] > keys[child]) | later)
        if keys[child] < distance or (keys[child] == distance and own[child] < tag):
            break
        keys[at], own[at] = keys[child], own[child]
        at, child = child, child + child + one
    keys[at], own[at] = distance, tag


@summing_inner_helper
def _distance(points: Floats, point: int, queries: Floats, query: int, power: int) -> float:
    a, b, total = np.uint64(point), np.uint64(query), 0.0
    for column in range(points.shape[1]):
        total += _raised(abs(points[a, column] - queries[b, column]), power)
    return total


@summing_inner_helper
def _gap(lows: Floats, highs: Floats, node: int, queries: Floats, query: int, power: int) -> float:
    """The distance to a node's box."""
    a, b, total = np.uint64(node), np.uint64(query), 0.0
    for column in range(lows.shape[1]):
        value = queries[b, column]
        total += _raised(max(lows[a, column] - value, value - highs[a, column], 0.0), power)
    return total


@inner_helper
def _raised(size: float, power: int) -> float:
    return size * size if power == 2 else size if power == 1 else size**power
