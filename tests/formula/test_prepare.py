import pytest

from restrap.analysis.prepare import Reach, prepared, reach
from restrap.analysis.specs import Prepare
from restrap.errors import InputError
from restrap.tables.outline import Outline
from restrap.tables.sources import as_table

PRICES = Outline.of(
    as_table(
        {
            "ticker": ["a", "b", "a", "b", "a", "b"],
            "day": [3, 3, 1, 1, 2, 2],
            "price": [121.0, 40.0, 100.0, 10.0, 110.0, 20.0],
        }
    )
)


def prepare(**fields):
    return prepared(Prepare(**fields), PRICES)


def test_shifts_follow_the_order_and_stay_within_each_series():
    derive = {
        "back": "lag(price, 2)",
        "next": "lead(price)",
        "step": "diff(price)",
        "growth": "pct_change(price)",
        "last_growth": "lag(growth)",
    }
    table = prepare(order_by=["ticker", "day"], per="ticker", derive=derive).table
    assert table["back"].to_list() == [None, None, 100, None, None, 10]
    assert table["next"].to_list() == [110, 121, None, 20, 40, None]
    assert table["step"].to_list() == [None, 10, 11, None, 10, 20]
    assert table["growth"].to_list() == pytest.approx([None, 0.1, 0.1, None, 1, 1])
    assert table["last_growth"].to_list() == pytest.approx([None, None, 0.1, None, None, 1])


def test_steps_run_in_order_and_rows_remember_where_they_came_from():
    ready = prepare(order_by="day", derive={"was": "lag(price)"}, where="was > 15", last=2)
    assert ready.table["price"].to_list() == [121, 40]
    assert ready.origin.tolist() == [0, 1]


def test_a_missing_condition_gives_a_missing_value():
    table = prepare(derive={"up": "1 if diff(price) > 0 else 0"}).table
    assert table["up"].to_list() == [None, 0, 1, 0, 1, 0]


def test_types_are_known_without_the_rows():
    fields = Prepare(derive={"dear": "price > 50", "half": "price / 2"}, where="dear", last=4)
    ready = prepared(fields, Outline(PRICES.types, 1000))
    assert (ready.types["dear"], ready.types["half"], ready.rows) == ("boolean", "number", 4)


def test_reach_adds_up_through_derived_columns():
    derive = {"r": "pct_change(price)", "past": "lag(r, 2)", "goal": "lead(price, 20) / price"}
    found = reach(Prepare(derive=derive))
    assert found["past"] == Reach(3, 0, frozenset({"r", "price"}), {"price": -2})
    assert found["goal"] == Reach(0, 20, frozenset({"price"}), {"price": 20})


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"order_by": "dya"}, "prepare.order_by: there is no column 'dya'. Did you mean 'day'?"),
        ({"where": "ticker == 'A'"}, "no row meets this condition. Column 'ticker' never holds"),
        ({"where": "price"}, "not a condition"),
        ({"derive": {"z": "lag(price, -1)"}}, "prepare.derive.z: write `lag"),
    ],
)
def test_mistakes_name_their_field(fields, says):
    with pytest.raises(InputError, match=says):
        prepare(**fields)
