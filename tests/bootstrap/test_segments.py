import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from sklearn import metrics

import restrap
from restrap.errors import InputError

RNG = np.random.default_rng(0)
TABLE = {
    "x": [*RNG.normal(size=30), 1.0, 1.0, 1.0, 1.0],
    "y": RNG.normal(size=34),
    "lot": [*"ab" * 15, *"aaab"],
    "site": ["big"] * 30 + ["small"] * 4,
}


def run(*statistics, table=TABLE, **fields):
    spec = {"kind": "bootstrap", "statistics": statistics, "by": "site", "resamples": 99}
    return restrap.run({**spec, **fields}, table)


def messages(result):
    return " ".join(each.message for each in result.warnings)


@pytest.mark.parametrize("scheme", ["iid", "bayesian", "stationary", "residual", "wild"])
def test_a_fit_that_one_segment_refuses_is_undefined_only_there(scheme):
    result = run("coef(y, x)", scheme=scheme)
    slope = np.polyfit(TABLE["x"][:30], TABLE["y"][:30], 1)[0]
    assert [each.value for each in result.estimates[1:]] == [approx(slope), None, None]
    assert result.estimates[1].interval.low < slope
    assert "x [site=small] is undefined: 'x' is constant" in messages(result)


def test_the_other_statistics_of_that_segment_keep_their_intervals():
    *_, slope, mean = run('coef(y, x)["x"]', "mean(y)").estimates
    assert slope.value is None
    assert mean.interval.low < TABLE["y"][30:].mean() < mean.interval.high


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [({"method": "moving_block", "block_length": 5}, "blocks of 5"), ("parametric", "2 rows")],
)
def test_a_segment_that_the_scheme_cannot_draw_keeps_its_value(scheme, cause):
    result = run("mean(y, where=lot == 'a')", scheme=scheme)
    big, small = result.estimates
    assert big.interval.low < big.value
    assert (small.value, small.interval.low) == (approx(TABLE["y"][30:33].mean()), None)
    assert "[site=small] has no interval" in messages(result)
    assert cause in messages(result)


def test_a_refusal_from_every_segment_names_the_first():
    table = {**TABLE, "x": [0.0] * 30 + [1.0] * 4}
    with pytest.raises(InputError, match=r"by: no segment .* \[site=big\]: 'x' is constant"):
        run("coef(y, x)", table=table)


@pytest.mark.parametrize("classes", [[0, 1, 2], ["a", "b", "c"]])
def test_a_segment_with_two_of_three_classes_is_not_binary(classes):
    small = ([0, 0, 1, 1], [0, 1, 1, 1])
    truth, called = (np.array(classes)[np.r_[RNG.integers(3, size=30), each]] for each in small)
    chances = RNG.dirichlet(np.ones(3), 34)
    table = {**TABLE, "t": truth, "c": called, **dict(zip("pqr", chances.T, strict=True))}
    *_, f1, loss = run("f1(t, c)", "log_loss(t, p, q, r)", table=table).estimates
    assert f1.value == approx(metrics.f1_score(truth[30:], called[30:], average="macro"))
    assert loss.value == approx(metrics.log_loss(truth[30:], chances[30:], labels=classes))


@pytest.mark.parametrize("role", ["by", "strata", "cluster"])
def test_an_undefined_value_cannot_name_a_group(role):
    with pytest.raises(InputError, match="'size' holds nan"):
        run("mean(y)", prepare={"derive": {"size": "sqrt(y)"}}, **{role: "size"})
