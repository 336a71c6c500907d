"""Numbers and lists, as people read them."""

import math
from collections.abc import Sequence

from restrap.records import Estimate, Interval
from restrap.reports.text import shown

UNDEFINED = "–"


def number(value: float | None, spread: float | None = None) -> str:
    """Four significant digits, or as many as it takes to show a change of `spread`.

    >>> number(2 / 3), number(1234567.8), number(1e-9 / 3), number(1000.01234, spread=0.05)
    ('0.6667', '1,234,568', '3.333e-10', '1,000.012')
    """
    if value is None:
        return UNDEFINED
    if value == 0:
        return "0"
    size, digits = _magnitude(value), 4
    if spread and math.isfinite(spread):
        digits = max(digits, min(size - _magnitude(spread) + 2, 12))
    return f"{value:,.0f}" if digits - 1 <= size < 15 else f"{value:,.{digits}g}"


def percent(share: float | None) -> str:
    """A share that is not quite all or none is never rounded to either.

    >>> percent(0.95), percent(0.12345), percent(0.99999), percent(1)
    ('95%', '12.3%', '>99.9%', '100%')
    """
    if share is None:
        return UNDEFINED
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{round(100 * share, 1):g}%"


def level(interval: Interval) -> str:
    return f"{100 * interval.level:g}%"


def p_value(p: float | None) -> str:
    return UNDEFINED if p is None else f"{p:.3g}"


def value(estimate: Estimate) -> str:
    return number(estimate.value, _width(estimate.interval))


def ends(interval: Interval) -> str:
    low, high = (number(end, _width(interval)) for end in (interval.low, interval.high))
    if interval.low is None:
        return UNDEFINED if interval.high is None else f"at most {high}"
    return f"at least {low}" if interval.high is None else f"{low} to {high}"


def with_interval(estimate: Estimate) -> str:
    """Such as `30.63 (95% interval -19.6 to 81.2)`."""
    if estimate.value is None:
        return "undefined"
    interval = estimate.interval
    if ends(interval) == UNDEFINED:
        return f"{value(estimate)} (with no interval)"
    return f"{value(estimate)} ({level(interval)} interval {ends(interval)})"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listing(names: Sequence[object], most: int = 4) -> str:
    """
    >>> listing(["a", "b"]), listing("abcdefg", most=2)
    ('a and b', 'a, b and 5 more')
    """
    words = [shown(name, 60) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return " and ".join([", ".join(words[:-1]), words[-1]]) if words[1:] else "".join(words)


def _width(interval: Interval) -> float | None:
    return None if interval.low is None or interval.high is None else interval.high - interval.low


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))
