"""Statistics, sets of features, the log target, `within_one_se` and `augment`, against refits."""

import numpy as np
import polars as pl
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression
from sklearn.svm import LinearSVC

import restrap
from restrap.errors import InputError
from restrap.kinds import catalog
from restrap.kinds.stability.sampling import Sampler
from restrap.kinds.stability.setup import REAL, StabilitySetup
from restrap.local import compute
from restrap.tables.outline import Outline
from tests.stability.test_stability import LASSO, LINEAR, by_name, held_out, resamples, spec, table

PRICES = table().with_columns(y=1000 * (pl.col("y") / 6).exp())
XS = [f"x{place}" for place in range(5)]


def refits(outcome, data, features=XS, log=False):
    """Each draw's model, its held-out rows, and its predictions for them."""
    for half, _, rows in resamples(outcome, data):
        model = LinearRegression()
        if log:
            model = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
        model.fit(rows[features].to_numpy(), rows["y"].to_numpy())
        held = data[held_out(outcome, half)]
        yield model, held, model.predict(held[features].to_numpy())


def summary(values):
    return pytest.approx([np.mean(values), *np.percentile(values, [10, 90])])


def test_a_statistic_matches_refits_under_every_variant():
    formula = "mean(prediction - truth, where=x4 > 0) / sd(truth)"
    variants = {"features": [["x0"], ["x0", "x1"]], "target": ["none", "log"]}
    outcome = compute(spec(track={"statistic": formula}, variants=variants), PRICES)
    (found,), tried = outcome.result.estimates, outcome.result.variants
    assert (outcome.result.track, found.name, len(tried)) == ("statistic", formula, 4)
    assert tried[3].name == "target=log, features=['x0', 'x1']"
    for variant, own in zip(tried, found.by_variant, strict=True):
        features, log = variant.settings["features"], variant.settings["target"] == "log"
        fits = [(held, made) for _, held, made in refits(outcome, PRICES, features, log)]
        gaps = [
            (held["y"] - made).filter(held["x4"] > 0).mean() / held["y"].std()
            for held, made in fits
        ]
        assert [own.value, own.low, own.high] == summary(np.negative(gaps))
        assert variant.score == pytest.approx(np.mean([(it["y"] - made) ** 2 for it, made in fits]))
    assert [row[0] for row in outcome.result.report().tables[1].rows] == [it.name for it in tried]


@pytest.mark.parametrize(("forms", "unit"), [(["log"], 1), (["log", "none"], PRICES["y"].mean())])
def test_a_log_coefficient_is_in_the_targets_units_only_beside_the_plain_one(forms, unit):
    outcome = compute(spec(track="coefficients", variants={"target": forms}), PRICES)
    slopes = [model.regressor_.coef_[0] for model, *_ in refits(outcome, PRICES, log=True)]
    first = outcome.result.estimates[0]
    assert (first.by_variant or [first])[0].value == pytest.approx(unit * np.mean(slopes))


@pytest.mark.parametrize("track", ["selection", "importance", "predictions"])
def test_both_forms_of_the_target_agree_where_they_should(track):
    """They share penalties and units, and no drawn target may go below 0."""
    drawn = ["parametric", "augment", {"method": "noise", "columns": ["y"], "scale": 0.5}]
    fields = {"variants": {"target": ["none", "log"]}, "perturbations": drawn, "keep": 2}
    result = restrap.run(spec(LASSO, track=track, resamples=3, points=1, **fields), PRICES)
    plain, log = result.estimates[0].by_variant
    assert (result.failed_fits, log.value) == (0, pytest.approx(plain.value, rel=0.5))


def test_an_effect_that_a_control_explains_away_is_not_stable():
    cause, other, *noise = np.random.default_rng(0).normal(size=(4, 300))
    data = {"proxy": cause + noise[0], "cause": cause, "other": other}
    data["y"] = cause + other + noise[1]
    sets = [["proxy", "other"], ["proxy", "other", "cause"]]
    result = restrap.run(spec(track="coefficients", variants={"features": sets}), data)
    found = by_name(result)
    assert [each.stable for each in found.values()] == [False, True, True]
    assert found["proxy"].by_variant[0].low > 0
    assert [each.value for each in found["cause"].by_variant] == [found["cause"].value]
    assert [row[0] for row in result.report().tables[0].rows] == ["other", "cause", "proxy"]


def test_a_feature_is_selected_among_the_fits_that_had_it():
    outcome = compute(spec(LASSO, variants={"features": [None, ["x1", "x2"]]}, keep=2), table())
    assert (outcome.result.estimates[0].value, outcome.result.estimates[0].stable) == (1, True)
    chosen = outcome.tables["replicates"]().join(outcome.tables["fits"](), on="fit")
    assert set(chosen["value"]) == {1}
    assert set(chosen.filter(pl.col("variant") != "features=all")["name"]) <= {"x1", "x2"}


def test_within_one_se_keeps_the_models_close_to_the_best():
    data = table(100)
    outcome = compute(spec([*LINEAR, {"type": "baseline"}], keep="within_one_se"), data)
    assert [each.kept_in for each in outcome.result.screened] == [[0, 1], []]
    held, fitted = (data[held_out(outcome, half)] for half in range(2))
    model = LinearRegression().fit(fitted[XS].to_numpy(), fitted["y"])
    losses = (held["y"] - model.predict(held[XS].to_numpy())) ** 2
    assert outcome.result.halves[0].best_std_error == pytest.approx(losses.std() / 50**0.5)

    result = restrap.run(spec(LASSO, keep="within_one_se", resamples=2), data)
    for place, half in enumerate(result.halves):
        scores = np.array([each.scores[place] for each in result.screened])
        kept = [place in each.kept_in for each in result.screened]
        assert kept == list(scores <= scores.min() + half.best_std_error)
        assert 10 < sum(kept) < 60


def test_augment_adds_rows_from_the_model_to_the_real_ones():
    data = table(400).with_columns(x4=pl.when(pl.int_range(400) > 0).then("x4"))
    given = spec(perturbations={"method": "augment", "fraction": 2}, track="coefficients")
    setup = StabilitySetup(catalog.start(catalog.parse_spec(given), Outline.of(data)))
    for half in range(2):
        real, sample = (
            setup.split_table(REAL).halves[half].train,
            Sampler(setup, REAL, half, 0).draw(0),
        )
        drawn = sample.problem.take(sample.rows)
        x, y = drawn.features.as_given(), drawn.target
        assert (len(y), y[:200].tolist()) == (600, data["y"][real].to_list())
        assert set(x["x0"]) == set(data["x0"][real])
        assert not set(y[200:]) & set(data["y"])
        assert np.std((y - 3 * x["x0"].to_numpy() + 2 * x["x1"].to_numpy())[200:]) == pytest.approx(
            1, abs=0.15
        )
    result = restrap.run(given, data)
    assert (result.failed_fits, [it.stable for it in result.estimates]) == (0, [1, 1, 0, 0, 0])


def test_classes_are_augmented_and_a_statistic_reads_their_probability():
    data = table().with_columns(y=pl.col("y") > 2)
    fields = {"perturbations": "augment", "track": {"statistic": "mean(prediction)"}}
    (found,) = restrap.run(spec([{"type": "lda"}], **fields), data).estimates
    assert found.value == pytest.approx(data["y"].mean(), abs=0.03)
    assert found.std_error > 0


@pytest.mark.parametrize("metric", [None, "roc_auc"])
def test_a_classifier_with_no_probabilities_tracks_its_votes(metric):
    data = table().with_columns(y=pl.col("y") > 2)
    given = spec([LinearSVC(), {"type": "lda"}], track="predictions", metric=metric, resamples=4)
    found = restrap.run(given, data).estimates
    votes, probabilities = np.array([[it.value for it in each.by_model] for each in found]).T
    assert set(votes) <= {0, 0.25, 0.5, 0.75, 1} < {*votes, *probabilities}
    assert np.corrcoef(votes, probabilities)[0, 1] > 0.9
    with pytest.raises(InputError, match="`augment` draws classes by probability"):
        restrap.run({**given, "perturbations": "augment"}, data)
