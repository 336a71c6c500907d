import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import restrap

DAYS = [94, 197, 16, 38, 99, 141, 23, 52, 104, 146, 10, 51, 30, 40, 27, 46]


@pytest.mark.parametrize("shuffle", ["treated", "days"])
def test_either_of_two_columns_may_be_shuffled(shuffle):
    statistic = "mean(days, where=treated) - mean(days, where=not treated)"
    spec = {"kind": "permutation_test", "statistic": statistic, "shuffle": shuffle}
    result = restrap.run(spec, {"days": DAYS, "treated": np.arange(16) < 7})
    assert result.exact
    assert result.p_greater == approx(1613 / 11440)


@pytest.mark.parametrize("cluster", [None, "pair"])
def test_a_few_differing_pairs_among_many_give_mcnemars_exact_p(cluster):
    rows = np.arange(100_000)
    before = rows % 2
    after = np.where(np.isin(rows, [*range(0, 24, 2), 25, 27, 29, 31]), 1 - before, before)
    spec = {"kind": "permutation_test", "statistic": "mean(b - a)", "swap": ["a", "b"]}
    result = restrap.run({**spec, "cluster": cluster}, {"a": before, "b": after, "pair": rows // 2})
    assert (result.exact, result.resamples) == (True, 2**16)
    assert result.p_value == approx(stats.binomtest(12, 16).pvalue)
