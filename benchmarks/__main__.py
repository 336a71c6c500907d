"""Times `restrap.run` beside its peers, checks that the answers agree, and prints the ratios."""

import argparse
import os
import sys
from collections.abc import Iterator

from benchmarks import report
from benchmarks.contest import NotTimedError, contest
from benchmarks.harness import cases_of, families


def main() -> int:
    """Exits with 1 if an answer differs or a contestant fails. A missed target is only shown."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a family, or part of a case's name")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    given = parser.parse_args()
    chosen = list(_matching(given.filter))
    if not chosen:
        parser.error(f"no case matches {given.filter!r}. Families: {', '.join(families())}")
    if not given.cpu_time and sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(report.HEADER, flush=True)
    sound = [_show(family, place, cpu_time=given.cpu_time) for family, place in chosen]
    print(f"\n{report.footnote(cpu_time=given.cpu_time)}")
    return 0 if all(sound) else 1


def _matching(text: str) -> Iterator[tuple[str, int]]:
    whole_family = text in families()
    for family in [text] if whole_family else families():
        for place, case in enumerate(cases_of(family)):
            if whole_family or text.casefold() in case.name.casefold():
                yield family, place


def _show(family: str, place: int, *, cpu_time: bool) -> bool:
    try:
        standing = contest(family, place, cpu_time=cpu_time)
    except NotTimedError as error:
        print(f"{cases_of(family)[place].name}: {error}", file=sys.stderr)
        return False
    print(*report.rows(standing), sep="\n", flush=True)
    return all(rival.agrees for rival in standing.rivals)


if __name__ == "__main__":
    sys.exit(main())
