"""Numbers and lists, as people read them."""

import math
from collections.abc import Sequence

from restrap.records import Estimate, Interval
from restrap.reports.text import distinct

UNDEFINED = "–"


class Figure(str):
    """A number, or a range of two, as text. It keeps them unrounded, for a table's download."""

    numbers: tuple[float | None, ...]

    @classmethod
    def of(cls, text: str, *numbers: float | None) -> "Figure":
        figure = cls(text)
        figure.numbers = numbers
        return figure


def number(value: float | None, spread: float | None = None) -> str:
    """Four significant digits, or as many as it takes to show a change of `spread`.

    >>> number(2 / 3), number(1234567.8), number(1e-9 / 3), number(1000.01234, spread=0.05)
    ('0.6667', '1,234,568', '3.333e-10', '1,000.012')
    """
    if value is None:
        return UNDEFINED
    if value == 0:
        return Figure.of("0", value)
    size, digits = _magnitude(value), 4
    if spread and math.isfinite(spread):
        digits = max(digits, min(size - _magnitude(spread) + 2, 12))
    text = f"{value:,.0f}" if digits - 1 <= size < 15 else f"{value:,.{digits}g}"
    return Figure.of(text, value)


def count(whole: int | None) -> str:
    return UNDEFINED if whole is None else Figure.of(f"{whole:,}", whole)


def span(low: float | None, high: float | None) -> str:
    """
    >>> span(1, 3), span(2, 2), span(0.25, None)
    ('1 to 3', '2', 'at least 0.25')
    """
    if low is None:
        return UNDEFINED if high is None else Figure.of(f"at most {number(high)}", low, high)
    if high is None:
        return Figure.of(f"at least {number(low)}", low, high)
    texts = dict.fromkeys(number(end, high - low) for end in (low, high))
    return Figure.of(" to ".join(texts), low, high)


def percent(share: float | None) -> str:
    """A share that is not quite all or none is never rounded to either.

    >>> percent(0.95), percent(0.12345), percent(0.99999), percent(1)
    ('95%', '12.3%', '>99.9%', '100%')
    """
    if share is None:
        return UNDEFINED
    if 0 < share < 0.001 or 0.999 < share < 1:
        return Figure.of("<0.1%" if share < 0.5 else ">99.9%", share)
    return Figure.of(f"{round(100 * share, 1):g}%", share)


def level(interval: Interval) -> str:
    return f"{100 * interval.level:g}%"


def p_value(p: float | None) -> str:
    return UNDEFINED if p is None else Figure.of(f"{p:.3g}", p)


def value(estimate: Estimate) -> str:
    return number(estimate.value, _width(estimate.interval))


def ends(interval: Interval) -> str:
    low, high = interval.low, interval.high
    if low is not None and low == high:
        return Figure.of(f"{number(low)} to {number(high)}", low, high)
    return span(low, high)


def with_interval(estimate: Estimate) -> str:
    """Such as `30.63 (95% interval -19.6 to 81.2)`."""
    if estimate.value is None:
        return "undefined"
    interval = estimate.interval
    if ends(interval) == UNDEFINED:
        return f"{value(estimate)} (with no interval)"
    return f"{value(estimate)} ({level(interval)} interval {ends(interval)})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def listing(names: Sequence[object], most: int = 4, link: str = "and") -> str:
    """
    >>> listing(["a", "b"], link="or"), listing("abcdefg", most=2)
    ('a or b', 'a, b and 5 more')
    """
    words = distinct(names[:most], 60)
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return f" {link} ".join([", ".join(words[:-1]), words[-1]]) if words[1:] else "".join(words)


def _width(interval: Interval) -> float | None:
    return None if interval.low is None or interval.high is None else interval.high - interval.low


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))
