"""What every kind promises, checked on its own example."""

import json
import re

import pytest

import restrap
from restrap.formula.syntax import column
from restrap.kinds import catalog
from restrap.tables.outline import Outline
from restrap.tables.sources import as_table

pytestmark = pytest.mark.parametrize("kind", catalog.KINDS.values(), ids=list(catalog.KINDS))


def test_a_job_repeats_from_its_filled_in_spec(kind):
    example = kind.example()
    outline = Outline.of(as_table(example["data"]))
    filled = catalog.check(catalog.parse_spec(example), outline)
    assert catalog.check(filled, outline) == filled
    again = restrap.run(json.loads(filled.model_dump_json()))
    assert again == restrap.run(example)
    assert again.model_dump() == json.loads(again.model_dump_json())


def test_any_worker_can_take_any_step(kind):
    spec = catalog.parse_spec(kind.example())

    def fresh():
        return catalog.start(spec, Outline.of(as_table(spec.data)))

    parts = []
    while chunks := fresh().plan(parts):
        parts += reversed([fresh().run(chunk) for chunk in reversed(chunks)])
    assert fresh().merge(parts).result == restrap.run(spec)


def test_column_names_are_never_read_as_patterns(kind):
    example = kind.example()
    odd = {name: f"^{name}.*$" for name in example["data"]}

    def renamed(value, field=None):
        if isinstance(value, dict):
            return {key: renamed(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [renamed(each, field) for each in value]
        if field in ("statistic", "statistics"):
            return re.sub(
                r'(?<!")\b\w+', lambda m: column(odd[m[0]]) if m[0] in odd else m[0], value
            )
        return odd.get(value, value) if isinstance(value, str) else value

    def numbers(value):
        if isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            return [number for each in items for number in numbers(each)]
        return [] if isinstance(value, str) else [value]

    data = {odd[name]: values for name, values in example["data"].items()}
    outcome = restrap.compute(renamed({**example, "data": None}), data)
    assert numbers(outcome.result.model_dump()) == numbers(restrap.run(example).model_dump())
    assert all(build().width for build in outcome.tables.values())
