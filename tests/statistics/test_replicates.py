import numpy as np
import pytest

from tests.statistics.test_aggregates import ROWS, random_table, reducer_for


def test_presorting_only_renumbers_the_rows():
    texts = ["median(y, where=a)", "trimmed_mean(y, 0.1)", "roc_auc(a, x, weight=w)", "var(x)"]
    rng = np.random.default_rng(0)
    reducer = reducer_for(random_table(rng), texts)
    counts = rng.multinomial(ROWS, np.full(ROWS, 1 / ROWS), 11).astype(np.uint8)
    in_order = counts.take(reducer.scans[1].rows, axis=1)
    assert reducer.presorted is not reducer
    assert reducer.presorted.reduce(in_order) == pytest.approx(reducer.reduce(counts))
