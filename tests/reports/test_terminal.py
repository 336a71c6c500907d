"""A report as it is printed."""

import sys

import pytest
from rich.console import Console

import restrap
from restrap.cli.display import show_result
from restrap.reports.terminal import ROWS_ON_A_SCREEN
from restrap.reports.text import width
from tests.reports.cases import result_of


def printed(result, columns):
    console = Console(width=columns)
    with console.capture() as captured:
        console.print(result)
    return captured.get()


def test_a_result_prints_as_its_report():
    spec = {"kind": "jackknife", "statistics": ['mean(col("[/b]"))']}
    result = restrap.run(spec, {"[/b]": [1, 2, 6]})
    for text in (str(result), printed(result, 200)):
        assert text.startswith('The estimate of mean(col("[/b]")) is 3 (95% interval')
        assert "Std. error" in text
    assert repr(result).startswith("JackknifeResult(")


@pytest.mark.parametrize("case", ["leaderboard gate", "ten degrees"])
def test_a_narrow_screen_cuts_no_number_and_no_verdict(case):
    result = result_of(case)
    text = printed(result, 80)
    assert max(map(width, text.splitlines())) <= 80
    for table in result.report().tables:
        for row in table.rows[:ROWS_ON_A_SCREEN]:
            cells = zip(table.columns, row, strict=True)
            assert all(cell in text for column, cell in cells if column.role != "text")


def test_a_name_alone_in_its_table_is_told_from_those_in_the_others():
    failures = printed(result_of("leaderboard gate"), 80).partition("What stops the gate")[2]
    assert "v3" in failures.splitlines()[3]


@pytest.mark.parametrize(("screen", "shown"), [(True, 20), (False, 50)])
def test_all_the_rows_can_be_printed(capsys, monkeypatch, screen, shown):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: screen)
    show_result(result_of("a hundred models"), title="Leaderboard · log.csv")
    text = capsys.readouterr().out
    assert f"(the first {shown} of 100)" in text
    assert ("log.csv" in text) == ("--all-rows" in text) == screen
    show_result(result_of("a hundred models"), all_rows=True)
    text = capsys.readouterr().out
    assert "(the first" not in text
    assert text.count("\n") > 100 + 99
