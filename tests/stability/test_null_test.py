import numpy as np
import pytest

import restrap

# A level of 20% needs few null tables, and few runs to show a test that rejects too often.
LOOSE = {"confidence": 0.8, "null": {"repeats": 4, "resamples": 1}, "resamples": 2}


def spec(model, **fields):
    return {"kind": "stability", "target": "y", "models": [model], "resamples": 5, **fields}


def named(x):
    return {f"x{place}": column for place, column in enumerate(x)}


def independent(rng):
    return {**named(rng.normal(size=(6, 60))), "y": rng.normal(size=60)}, {}


def clustered(rng):
    shop = np.repeat(np.arange(24), rng.integers(2, 7, 24))
    *x, y = rng.normal(size=(4, 24))[:, shop] + 0.3 * rng.normal(size=(4, shop.size))
    return {**named(x), "y": y, "shop": shop}, {"cluster": "shop"}


def persistent(rng):
    *x, y = (np.convolve(each, 0.9 ** np.arange(40), "valid") for each in rng.normal(size=(4, 159)))
    return {**named(x), "y": y, "day": np.arange(120)}, {"time": "day"}


@pytest.mark.parametrize("noise", [independent, clustered, persistent])
def test_holds_its_size_on_pure_noise(noise):
    model, rejected = {"type": "lasso", "alpha": [1, 0.3, 0.1, 0.03]}, 0
    for seed in range(80):
        data, fields = noise(np.random.default_rng(seed))
        rejected += restrap.run(
            spec(model, keep=2, seed=seed, **LOOSE, **fields), data
        ).test.rejected
    assert 7 <= rejected <= 25  # The middle 99% of a binomial with a mean of 16.


@pytest.mark.parametrize("noise", [independent, clustered, persistent])
def test_finds_a_real_feature(noise):
    data, fields = noise(np.random.default_rng(0))
    data["y"] = data["y"] + 4 * data["x1"]
    result = restrap.run(spec({"type": "linear"}, null="shuffle", **fields), data)
    assert (result.test.p_value, result.test.significant) == (1 / 40, ["x1"])
    assert result.test.statistic < result.test.null_interval.low
    assert sum(result.test.histogram.counts) == result.test.repeats == 39
    assert result.estimates[1].null.high < result.estimates[1].value


def test_shuffling_features_tests_only_those():
    data, _ = independent(np.random.default_rng(0))
    data["y"] = data["y"] + 3 * data["x0"] + 3 * data["x1"]
    real, useless = (
        restrap.run(spec({"type": "linear"}, null={"shuffle": name}), data) for name in ("x1", "x2")
    )
    assert (real.test.significant, useless.test.significant) == (["x1"], [])
    assert [each.p_value is not None for each in real.estimates] == [0, 1, 0, 0, 0, 0]


def test_strata_keep_a_confounder_in_the_null():
    rng = np.random.default_rng(0)
    site = np.arange(100) % 2
    data = {
        "site": site,
        "x": 3 * site + rng.normal(size=100),
        "y": 3 * site + rng.normal(size=100),
    }
    plain = restrap.run(spec({"type": "linear"}, features=["x"], null=True), data)
    within = restrap.run(spec({"type": "linear"}, null={"strata": "site"}), data)
    assert (plain.test.rejected, within.test.rejected) == (True, False)


def test_a_calm_spell_is_not_taken_for_signal():
    """A shifted target would bring the wild first third into the held-out rows."""
    rejected = 0
    for seed in range(30):
        *x, y = np.random.default_rng(seed).normal(size=(3, 120))
        data = {**named(x), "y": y * np.repeat([3, 1, 1], 40), "day": np.arange(120)}
        rejected += restrap.run(
            spec({"type": "linear"}, time="day", seed=seed, **LOOSE), data
        ).test.rejected
    assert rejected <= 12  # The upper 1% point of a binomial with a mean of 6.


def test_clusters_of_unlike_sizes_still_trade():
    rng, shop = np.random.default_rng(0), np.repeat(np.arange(24), np.arange(2, 26))
    size = rng.normal(size=24)[shop]
    data = {"size": size, "y": 3 * size + rng.normal(size=shop.size), "shop": shop}
    by_feature, by_target = (
        restrap.run(spec({"type": "linear"}, cluster="shop", null={"shuffle": name}), data)
        for name in ("size", "y")
    )
    assert (by_feature.test.significant, by_feature.warnings) == (["size"], [])
    assert (by_target.test.significant, by_target.warnings) == (["size"], [])
