"""Simulates how often the default intervals cover, and the tests reject a true null."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.calibration import (
    carriers,
    cross_validation,
    gate,
    intervals,
    metrics,
    pursuit_and_returns,
    ranks,
    real_forecasts,
    real_populations,
    sizes,
)

TABLES = [
    intervals.TABLE,
    carriers.TABLE,
    gate.TABLE,
    real_forecasts.TABLE,
    metrics.TABLE,
    pursuit_and_returns.RETURNS,
    pursuit_and_returns.CLUSTERS,
    ranks.TABLE,
    sizes.TABLE,
    cross_validation.COVERAGE,
    cross_validation.BY_MODEL,
    cross_validation.SIZE,
    cross_validation.POWER,
    cross_validation.PICKING,
    cross_validation.IMPORTANCE,
    real_populations.TABLE,
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="part of a table's title")
    parser.add_argument("--samples", type=int, default=1000, help="simulated tables for each cell")
    given = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for table in (each for each in TABLES if given.filter.lower() in each.title.lower()):
            print(f"\n## {table.title}\n\n| {' | '.join(table.header)} |")
            print(f"|{'---|' * len(table.header)}")
            for row in [pool.submit(each, given.samples) for each in table.rows]:
                print(f"| {' | '.join(row.result())} |", flush=True)


if __name__ == "__main__":
    main()
