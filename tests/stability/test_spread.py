import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from restrap.core.stability import spread

quick = settings(max_examples=50, derandomize=True, deadline=None)
sizes = st.integers(1, 4)


def shares(*grids):
    variances = spread.variances(grids)[:, 0]
    return dict(zip(spread.SOURCES, variances / variances.sum(), strict=True))


def test_each_source_gets_the_variance_that_was_put_in():
    draw, variant, model = np.ix_([-1, 1], [-2, 2], [-3, 3])
    grid = (draw + variant + model + draw * variant * model / 6)[..., None, None]
    assert spread.variances([grid - 5, grid + 5])[:, 0].tolist() == [25, 1, 4, 9, 0, 1]


def test_noise_from_two_seeds_is_not_blamed_on_the_data():
    assert shares(np.random.default_rng(0).normal(size=(2000, 1, 2, 2, 1)))["seed"] > 0.95


@quick
@given(st.integers(0, 1000), st.tuples(sizes, sizes, sizes, sizes))
def test_the_sources_add_up_to_the_variance(seed, shape):
    grids = np.random.default_rng(seed).exponential(size=(2, *shape, 3))
    variances = spread.variances(list(grids))
    assert variances.min() >= 0
    np.testing.assert_allclose(variances.sum(axis=0), grids.reshape(-1, 3).var(axis=0))


@quick
@given(st.integers(0, 1000), st.integers(1, 30))
def test_percentiles_skip_failed_fits(seed, count):
    values = np.random.default_rng(seed).normal(size=(count, 5))
    values[1:][values[1:] > 0.5] = np.nan
    expected = np.nanpercentile(values, [0, 10, 90, 100], axis=0)
    np.testing.assert_allclose(spread.percentiles(values, [0, 10, 90, 100]), expected)
