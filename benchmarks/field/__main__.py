"""Runs every kind's default spec on real tables, saved as users save them. Exits 1 unless clean."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.field import summary, tables, timing
from benchmarks.field.trial import Tried, try_table
from benchmarks.scripts import ESTIMATORS
from restrap.kinds.catalog import KINDS


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=200, help="how many tables to draw")
    parser.add_argument("--table", help="run only this one, such as datasets/mtcars")
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=list(KINDS), metavar="KIND")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder to leave the files in")
    parser.add_argument("--verbose", action="store_true", help="list each refusal and finding")
    parser.add_argument(
        "--timing",
        nargs="*",
        choices=ESTIMATORS,
        metavar="TYPE",
        help="instead, time these model types, or all, beside the obvious scikit-learn script",
    )
    given = parser.parse_args(arguments)
    if given.timing is not None:
        cells = timing.cells(given.timing or list(ESTIMATORS))
        timed = _each(partial(timing.time_cell, seed=given.seed), cells, given.workers)
        print(*timing.summary(timed, verbose=given.verbose), sep="\n")
        return int(any(each.is_slower for each in timed))
    if given.keep:
        given.keep.mkdir(parents=True, exist_ok=True)
    names = [given.table] if given.table else tables.draw_names(given.seed, given.count)
    work = partial(try_table, seed=given.seed, kinds=given.kinds, keep=given.keep)
    return _report(_each(work, names, given.workers), verbose=given.verbose)


def _each(work: Callable[[Any], Any], items: Sequence[Any], workers: int) -> list[Any]:
    if min(workers, len(items)) == 1:
        return list(map(work, items))
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:  # polars dies in a fork.
        return list(pool.map(work, items))


def _report(tried: Sequence[Tried], *, verbose: bool) -> int:
    runs = [run for each in tried for run in each.runs]
    for run in runs if verbose else ():
        for remark in filter(None, [run.refusal, *(each.claim for each in run.findings)]):
            print(f"{summary.described(run)}\n    {remark}")
    print(
        f"{len(tried)} tables, of which {sum(each.capped for each in tried)} were cut to "
        f"{tables.MOST_ROWS:,} rows or {tables.MOST_COLUMNS} columns.\n"
    )
    print(*summary.counts(runs), sep="\n")
    print("\nTables refused, by cause:", *summary.refusals(runs), sep="\n")
    faults = list(summary.faults(runs))
    print("\nNot clean:" if faults else "\nClean.", *faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
