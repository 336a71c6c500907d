"""Tables as statistics offices, brokers, databases and other programs export them."""

from datetime import date

import pytest

PEOPLE = {"id": [1, 2, 3], "name": ["Ann", "Bo", "Eve"], "x": [2.5, None, 1.5]}
PRINTED = {
    "Spark": "+--+----+----+\n|id|name|   x|\n+--+----+----+\n| 1| Ann| 2.5|\n| 2|  Bo|NULL|\n"
    "| 3| Eve| 1.5|\n+--+----+----+\nonly showing top 3 rows\n",
    "psql": " id | name |  x\n----+------+----\n  1 | Ann  | 2.5\n  2 | Bo   |\n  3 | Eve  | 1.5\n"
    "(3 rows)\n",
    "SQL Server": "id,name,x\n--,----,-\n1,Ann,2.5\n2,Bo,NULL\n3,Eve,1.5\n\n(3 rows affected)\n",
    "a comment over spaces": "# id name x\n1 Ann 2.5\n2 Bo nan\n3 Eve 1.5\n",
    "more details than rows": "-BEGIN HEADER-\nDaily data\nSite 4\nx is in metres\n-END HEADER-\n"
    "id,name,x\n1,Ann,2.5\n2,Bo,\n3,Eve,1.5\n",
}


@pytest.mark.parametrize("program", PRINTED)
def test_printed_tables(columns, program):
    assert columns(PRINTED[program]) == PEOPLE


def test_markdown_with_a_blank_corner(columns):
    found = columns("|   | g |   a |\n|--:|:--|----:|\n| 0 | u | 0.5 |\n| 1 | v | 0.8 |\n")
    assert list(found)[1:] == ["g", "a"]
    assert found["a"] == [0.5, 0.8]


def test_a_frame_as_r_prints_it(columns):
    found = columns("  speed dist\n1     4    2\n2     4   10\n3     7    4\n")
    assert found == {"column_1": [1, 2, 3], "speed": [4, 4, 7], "dist": [2, 10, 4]}


def test_quotes_that_spark_escapes(columns):
    content = 'n,text\n1,"He said \\"hi\\", then left"\n2,plain\n'
    assert columns(content)["text"] == ['He said "hi", then left', "plain"]


def test_a_backslash_before_a_quote_is_otherwise_kept(columns):
    content = 'n,text,m\n1,"C:\\dir\\",5\n2,"say \\""hi\\""",6\n'
    assert columns(content)["text"] == ["C:\\dir\\", 'say \\"hi\\"']


def test_a_short_table_between_many_titles_and_notes(columns):
    content = (
        "Tabelle 12\nBevölkerung: Land, Stichtag;;\nStichtag;m;w\n;Anzahl;Anzahl\n"
        "31.12.2020;41;42\n31.12.2021;43;47\n31.12.2022;45;44\n"
        "__________\nAb 2011: nach dem Zensus.\n© Amt, 2024\nStand: 01.07.2024\n"
    )
    days = [date(year, 12, 31) for year in (2020, 2021, 2022)]
    assert columns(content) == {"Stichtag": days, "m": [41, 43, 45], "w": [42, 47, 44]}


def test_even_steps_in_the_first_row_do_not_outrank_a_header_of_two_rows(columns):
    content = "Region,2022,,2023,\n,Q1,Q2,Q1,Q2\nEast,1.5,2.5,3.5,4.5\nWest,2.5,1.5,6.5,7.5\n"
    found = columns(content)
    assert list(found) == ["Region", "2022_Q1", "2022_Q2", "2023_Q1", "2023_Q2"]
    assert found["Region"] == ["East", "West"]
