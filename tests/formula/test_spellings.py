from datetime import date

import pytest

import restrap
from restrap.errors import FormulaError

TABLE = {
    "x": [1.0, 2.0, 4.0, 9.0],
    "ill": [0, 1, 1, 0],
    "name": list("abcd"),
    "day": [date(2024, 1, each) for each in (1, 2, 3, 10)],
    "intercept": [3, 1, 2, 7],
    "id": [2**62 + each for each in range(4)],
}


def value(statistic):
    return restrap.run({"kind": "jackknife", "statistics": [statistic]}, TABLE).estimates[0].value


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [
        ("sum(x) / count(x)", 4),
        ("sum(ill) / count(ill)", 0.5),
        ("count(name, where=x > 1) + count(day)", 7),
        (f"count(id == {2**62 + 1})", 1),
        ('mean(day - "2024-01-01")', 3),
        ('mean("2024-01-11" - day)', 7),
        ('count(likeliest("low", 2, "high", x) == "low")', 2),
        ("sum(likeliest(10, x, 20, 2 * x - 3, 30, 0))", 60),
    ],
)
def test_natural_spellings(statistic, expected):
    assert value(statistic) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        ("coef(x, intercept)", "its own `intercept`"),
        ("mean(likeliest(1, x, 2))", "each label and then its score"),
        ("mean(likeliest(1, x, 'b', ill))", "each label and then its score"),
        ("mean(likeliest(1, x, 2, sqrt(x - 3)))", "is undefined where x = 1.0"),
        ("mean(" + "(1 if " * 18 + "x > 1" + " else 0) > 0" * 18 + ")", "nested too deeply"),
        ("year(day)", "belongs inside an aggregate"),
    ],
)
def test_refusals(statistic, message):
    with pytest.raises(FormulaError, match=message):
        value(statistic)
