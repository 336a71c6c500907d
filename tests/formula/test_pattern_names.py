import json

import numpy as np
import pytest

import restrap

RNG = np.random.default_rng(0)
ROWS = np.arange(48)
TABLE = {
    "X": RNG.normal(size=48),
    "Y": [None, *RNG.random(47).tolist()],
    "G": np.array(list("abc"))[ROWS // 2 % 3],
    "B": ROWS % 2,
    "C": ROWS // 2 / 10,
    "N": ROWS % 3 * 2000,
}
PREPARE = {"order_by": "X", "per": "G", "derive": {"z": "diff(col('Y'))"}, "where": "col('X') > -2"}
SHUFFLE = {"kind": "permutation_test", "shuffle": "G"}
GATE = {"kind": "score_predictions", "truth": "B", "predictions": ["Y", "X"]}
OWN = {"name": "own", "formula": "mean(col('C') * prediction * truth)", "better": "higher"}
SPECS = [
    {"kind": "bootstrap", "statistics": ["coef(col('X'), col('G'))", "mean(z)"], "by": "B"},
    {"kind": "bootstrap", "statistics": ["accuracy(col('B'), col('N'))"], "by": "G"},
    {"kind": "bootstrap", "statistics": ["count(col('X'))"], "strata": "G", "counts": "N"},
    {"kind": "bootstrap", "statistics": ["corr(col('X'), col('Y'))"], "scheme": "parametric"},
    {"kind": "jackknife", "statistics": ["mean(col('Y'), where=col('G') == 'a')"], "cluster": "C"},
    {**SHUFFLE, "statistic": "anova_f(col('X'), col('G'))", "cluster": "C"},
    {**SHUFFLE, "statistic": "chi2(col('B'), col('G'))", "counts": "N"},
    {**SHUFFLE, "statistic": "spearman(col('X'), col('Y'))", "shuffle": "Y"},
    {"kind": "permutation_test", "statistic": "mean(col('X') - col('B'))", "swap": ["X", "B"]},
    {
        "kind": "bootstrap_test",
        "null": "equal_means",
        "column": "Y",
        "group": "G",
        "levels": ["a", "b"],
    },
    {"kind": "score_predictions", "truth": "B", "predictions": ["Y", "C"], "by": "G"},
    {**GATE, "by": "G", "curves": True, "weight": "C"},
    {**GATE, "query": "C", "metrics": ["mrr"]},
    {**GATE, "query": "G", "metrics": ["map", OWN]},
]


def numbers(spec, names):
    text = json.dumps({**spec, "prepare": PREPARE})
    for old, new in names.items():
        text = text.replace(f'"{old}"', f'"{new}"').replace(f"'{old}'", f"'{new}'")
    resamples = {} if spec["kind"] == "jackknife" else {"resamples": 99}
    table = {names.get(name, name): values for name, values in TABLE.items()}
    outcome = restrap.compute({**json.loads(text), **resamples}, table)
    back = {new: old for old, new in names.items()}  # Some tables name the models.
    rows = (row for build in outcome.tables.values() for row in build().rows())
    return [[back.get(cell, cell) for cell in row] for row in rows]


@pytest.mark.parametrize("spec", SPECS)
def test_no_role_reads_a_name_as_a_pattern(spec):
    patterns = {name: f"^{name.lower()}.*$" for name in TABLE}
    assert numbers(spec, patterns) == numbers(spec, {**patterns, "X": "*"}) == numbers(spec, {})
