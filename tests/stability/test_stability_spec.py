import numpy as np
import polars as pl
import pytest

import restrap
from restrap.errors import InputError, LimitError
from restrap.kinds import catalog
from restrap.kinds.stability.variants import named_variants
from restrap.tables.outline import Outline

ROWS = np.arange(40)
TABLE = pl.DataFrame(
    {
        "x": np.sin(ROWS),
        "y": np.cos(ROWS),
        "same": np.ones(40),
        "kind": ["a", "b"] * 20,
        "rare": ["a", "b"] * 19 + ["a", "c"],
        "shop": ROWS // 4,
    }
)
BASE = {"kind": "stability", "target": "y", "features": ["x"], "models": [{"type": "linear"}]}
CLASSES = {"target": "kind", "models": [{"type": "logistic"}]}


def checked(**fields):
    return catalog.check(catalog.parse_spec({**BASE, **fields}), Outline.of(TABLE))


@pytest.mark.parametrize(
    ("given", "methods"),
    [
        (None, ["bootstrap"]),
        ("subsample", ["subsample"]),
        ({"method": "noise", "scale": 1}, ["noise"]),
        (["bootstrap", {"method": "stationary", "block_length": 3}], ["bootstrap", "stationary"]),
    ],
)
def test_perturbations_take_plain_forms(given, methods):
    assert [each.method for each in checked(perturbations=given).perturbations] == methods


@pytest.mark.parametrize(
    "given",
    [
        {"imputation": ["mean", "median"]},
        {"impute": ["mean", "median"]},
        [{"imputation": "mean"}, {}],
        ["mean", "median", "mean"],
    ],
)
def test_variants_take_plain_forms(given):
    names = named_variants(checked(variants=given).variants)
    assert list(names) == ["imputation=mean", "imputation=median"]


@pytest.mark.parametrize("given", [None, [], {}])
def test_no_variants_means_the_usual_preparation(given):
    assert checked(variants=given) == checked()


@pytest.mark.parametrize("given", [True, "shuffle", "shuffled_target", {}, {"shuffle": "y"}])
def test_a_null_takes_plain_forms(given):
    null = checked(null=given).null
    assert (null.shuffle, null.repeats) == (["y"], 39)


def test_a_filled_in_spec_checks_to_itself():
    spec = checked(features=None, null="shuffle", variants="robust", time="shop")
    assert checked(**spec.model_dump(mode="json")) == spec
    assert (spec.keep, spec.metric, spec.perturbations[0].method) == (10, "mse", "blocks")


def test_a_large_dataset_is_checked_without_its_rows():
    outline = Outline(Outline.of(TABLE).types, 10**6)
    spec = catalog.parse_spec({**BASE, "features": None, "null": True, "perturbations": "noise"})
    assert catalog.check(spec, outline).null.repeats == 39


def test_a_check_without_the_rows_fixes_nothing_that_they_decide():
    """The lead is no feature by default, so the rows are not in time order after all."""
    given = {**BASE, "features": None, "prepare": {"derive": {"next": "lead(x, 1)"}}}
    spec, outline = catalog.parse_spec(given), Outline.of(TABLE)
    early = catalog.check(spec, Outline(outline.types, outline.rows))
    assert catalog.check(early, outline) == catalog.check(spec, outline)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"perturbations": ["bootstap"]}, "Did you mean 'bootstrap'"),
        ({"perturbations": ["noise", "noise"]}, "perturbations: one is listed twice"),
        ({"perturbations": {"method": "blocks", "block_length": 7}}, "The limit is 6"),
        ({"perturbations": {"method": "noise", "columns": ["same"]}}, "neither a feature"),
        ({"perturbations": "noise", "features": ["kind"]}, "no feature is numeric"),
        ({"perturbations": "residual", **CLASSES}, "classes have no residuals"),
        ({"perturbations": "parametric", "cluster": "shop"}, "treats rows as independent"),
        ({"variants": ["medain"]}, "Did you mean 'median'"),
        ({"variants": {"impute": "mean", "imputation": "zero"}}, "both of its names"),
        ({"variants": "log"}, "variants.target: `log` needs a target above 0"),
        ({"variants": "log", **CLASSES}, "classes have no logarithm"),
        ({"variants": {"features": [["x"], ["shpo"]]}}, "variants.features: .*mean 'shop'"),
        ({"variants": {"features": [None, ["same"]]}}, "'same' is not among the job's"),
        ({"variants": {"features": ["y"]}}, "'y' is the target"),
        ({"track": {"statistic": "mean(v * prediction)"}}, "track.statistic: .*no column 'v'"),
        ({"track": {"statistic": "mean(prediction)"}, **CLASSES}, "positive: .*which class"),
        ({"perturbations": "augment", "cluster": "shop"}, "treats rows as independent"),
        ({"keep": "within_one_sd"}, "Did you mean 'within_one_se'"),
        ({"null": "x"}, 'null: write "shuffle"'),
        ({"null": {"shuffle": ["x", "y"]}}, "null.shuffle: name either"),
        ({"null": {"repeats": 10}}, "Use at least 19"),
        ({"null": {"strata": "kind"}, "cluster": "shop"}, "null.strata"),
        ({"track": "coefficients", "models": [{"type": "knn"}]}, "track: 'knn' has no single"),
        ({"target": "same"}, "target: it has only one value"),
        ({**CLASSES, "target": "rare"}, "the class 'c' has one row"),
        ({"cluster": "kind"}, "cluster: 2 clusters are too few"),
        ({"time": "same"}, "time: 1 time values are too few"),
        ({"time": "kind"}, "^time: column .kind. is text"),
        ({"time": "y"}, "time: 'y' is the target"),
        ({"prepare": {"last": 5}}, "5 rows are too few"),
        ({"metric": "accuracy"}, "metric|models"),
        ({"percentiles": [90, 10]}, "lower end first"),
    ],
)
def test_refusals_name_the_cause(fields, message):
    with pytest.raises(InputError, match=message):
        checked(**fields)


def test_too_much_work_is_refused_with_the_count():
    with pytest.raises(LimitError, match=r"about 2,000,002 fits, and the limit is 500,000"):
        checked(resamples=100_000, seeds=10)


def test_a_job_whose_every_model_fails_says_why():
    with pytest.raises(InputError, match=r"models: none could be screened.*n_neighbors"):
        restrap.run({**BASE, "models": [{"type": "knn", "n_neighbors": 30}]}, TABLE)


def test_a_lag_cannot_read_another_series_on_the_same_day():
    table = {"day": ROWS // 2, "shop": ["a", "b"] * 20, "y": np.cos(ROWS)}
    prepare = {"order_by": "day", "derive": {"x": "lag(y)"}}
    with pytest.raises(InputError, match=r"prepare\.per: .* each value of 'shop'"):
        restrap.run(BASE | {"prepare": prepare}, table)
    assert restrap.run(BASE | {"prepare": prepare | {"per": "shop"}}, table).rows_used == 38
