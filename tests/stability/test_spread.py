import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restrap.core.stability import nulls, spread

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


def test_a_shuffle_stays_within_strata():
    strata = np.arange(60) % 3
    donors = nulls.shuffled(strata, np.random.default_rng(0))
    assert sorted(donors) == list(range(60)) != donors.tolist()
    assert np.array_equal(strata[donors], strata)


@quick
@given(st.integers(0, 1000))
def test_a_cluster_takes_all_its_values_from_one_other(seed):
    rng = np.random.default_rng(seed)
    clusters = rng.permutation(np.repeat(np.arange(30), rng.integers(1, 7, 30)))
    pairs = set(zip(clusters, clusters[nulls.traded(clusters, rng)], strict=True))
    assert len(pairs) == len({donor for _, donor in pairs}) == 30


def test_a_shift_moves_every_series_of_a_panel_alike():
    series, times = np.divmod(np.arange(30), 10)
    steps = set()
    for seed in range(100):
        donors = nulls.shifted(times, 3, np.random.default_rng(seed))
        assert np.array_equal(series[donors], series)
        (step,) = set((times[donors] - times) % 10)
        steps.add(step)
    assert steps == {3, 4, 5, 6, 7}


def test_ties_and_undefined_null_values_count_against_rejection():
    null = np.array([0.1 + 0.2, np.nan, 0.0, 1.0])
    assert nulls.p_values(np.array([0.3, 2.0]), null) == pytest.approx([4 / 5, 2 / 5])
