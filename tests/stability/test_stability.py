import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, enet_path

import restrap
from restrap.core.stability import joint_fits
from restrap.kinds import catalog
from restrap.kinds.stability.sampling import Sampler
from restrap.kinds.stability.setup import REAL, StabilitySetup
from restrap.local import compute
from restrap.tables.outline import Outline

LINEAR = [{"type": "linear"}]
LASSO = [{"type": "lasso"}]


def spec(models=LINEAR, **fields):
    return {"kind": "stability", "target": "y", "models": models, "resamples": 10, **fields}


def table(rows=120, width=5, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(width, rows))
    columns = {f"x{place}": column for place, column in enumerate(x)}
    return pl.DataFrame({**columns, "y": 3 * x[0] - 2 * x[1] + rng.normal(size=rows)})


def by_name(result):
    return {estimate.name: estimate for estimate in result.estimates}


def codes_of(result):
    return {warning.code for warning in result.warnings}


def resamples(outcome, data):
    """Each draw's half, number and rows, with their repeats."""
    draws = outcome.tables["draws"]().group_by("half", "resample", maintain_order=True)
    for (half, number), draw in draws:
        yield half, number, data[np.repeat(draw["row"].to_numpy(), draw["count"].to_numpy())]


def held_out(outcome, half):
    return outcome.tables["rows"]().filter(pl.col(f"half_{half}") == "held_out")["row"].to_numpy()


def tight_path(rows, alphas, share=1):
    x, y = rows.drop("y").to_numpy(), rows["y"].to_numpy()
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return enet_path(x, y - y.mean(), l1_ratio=share, alphas=alphas, tol=1e-13, max_iter=10**6)[1].T


@pytest.mark.parametrize(
    ("variants", "share"),
    [({}, 1), ({"outliers": "drop"}, 1), ({}, 0.5)],
    ids=["direct", "by design", "elastic net"],
)
def test_lasso_selections_match_lasso_path_on_the_same_resamples(variants, share):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(90, 160)) * rng.uniform(0.1, 100, size=(90, 1))
    y = (x[:6] / x[:6].std(axis=1, keepdims=True)).sum(axis=0) + rng.normal(size=160)
    data = pl.DataFrame({**{f"x{place}": column for place, column in enumerate(x)}, "y": y})
    models = LASSO if share == 1 else [{"type": "elastic_net", "l1_ratio": share}]
    outcome = compute(spec(models, variants=variants), data)
    ours = outcome.tables["replicates"]().join(outcome.tables["fits"](), on="fit")
    expected = set()
    for half, number, rows in resamples(outcome, data):
        kept = [each for each in outcome.result.screened if half in each.kept_in]
        alphas = [each.params["alpha"] for each in kept]
        models, columns = np.nonzero(tight_path(rows, alphas, share))
        pairs = zip(models, columns, strict=True)
        expected |= {(half, number, kept[model].name, f"x{column}") for model, column in pairs}
    assert set(ours.select("half", "resample", "model", "name").rows()) == expected
    counts = [sum(each[3] == f"x{place}" for each in expected) for place in range(90)]
    assert [each.value for each in outcome.result.estimates] == pytest.approx(
        np.divide(counts, 200)
    )


def test_a_lasso_with_no_alpha_is_screened_along_a_path():
    data = table()
    outcome = compute(spec(LASSO), data)
    screened = outcome.result.screened
    alphas = np.array([each.params["alpha"] for each in screened])
    np.testing.assert_allclose(alphas, alphas[0] * np.geomspace(1, 0.01, 100))
    tops = [tight_path(data[held_out(outcome, half)], alphas[:2]) for half in range(2)]
    assert max(np.abs(top[0]).max() for top in tops) < 1e-12 < max(top[1].max() for top in tops)
    for half in range(2):
        best = sorted(screened, key=lambda each: each.scores[half])[:10]
        assert {each.name for each in best} == {m.name for m in screened if half in m.kept_in}


def test_copies_of_a_feature_get_the_same_score():
    data = table().with_columns(copy=-pl.col("x0"), constant=pl.lit(2.0))
    found = by_name(restrap.run(spec(LASSO), data))
    assert (found["x0"].value, found["copy"].value, found["constant"].value) == (1, 1, 0)


@pytest.mark.parametrize(
    "model", [{"type": "ridge"}, {"type": "knn"}, {"type": "random_forest", "n_estimators": 5}]
)
def test_a_model_that_uses_every_feature_selects_those_that_help(model):
    result = restrap.run(spec([model]), table(300))
    assert [each.stable for each in result.estimates] == [True, True, False, False, False]
    assert max(each.value for each in result.estimates[2:]) < 0.4
    assert result.screened[0].selects_by == "shuffling"


def test_coefficients_scores_and_predictions_match_refits():
    data = table().with_columns(pl.col("x1") * 100)
    tracks = ("coefficients", "score", "predictions")
    outcomes = {track: compute(spec(track=track), data) for track in tracks}
    x, y = data.drop("y").to_numpy(), data["y"].to_numpy()
    slopes, scores, predictions = [], [], np.empty((10, 120))
    for half, number, rows in resamples(outcomes["score"], data):
        model = LinearRegression().fit(rows.drop("y").to_numpy(), rows["y"].to_numpy())
        others = held_out(outcomes["score"], half)
        predictions[number, others] = model.predict(x[others])
        slopes.append(model.coef_)
        scores.append([np.mean((y[others] - predictions[number, others]) ** 2)])
    for track, values in zip(tracks, (slopes, scores, predictions), strict=True):
        found = [
            (each.value, each.std_error, each.interval.low, each.interval.high)
            for each in outcomes[track].result.estimates
        ]
        expected = [np.mean(values, 0), np.std(values, 0), *np.percentile(values, [10, 90], axis=0)]
        np.testing.assert_allclose(np.transpose(found), expected, atol=1e-9)
    first, second = outcomes["coefficients"].result.estimates[:2]
    assert (first.rank, second.rank, second.stable, second.stability) == (1, 2, True, 1)


def test_a_category_has_a_coefficient_per_level_for_the_positive_class():
    rng = np.random.default_rng(0)
    kind, x = rng.choice(["own", "rent", "share"], 400, p=[0.2, 0.6, 0.2]), rng.normal(size=400)
    bad = x + 1.5 * (kind == "own") + rng.logistic(size=400) > 0
    data = pl.DataFrame({"kind": kind, "x": x, "y": np.where(bad, "bad", "good")})
    outcome = compute(spec([{"type": "logistic"}], track="coefficients", positive="bad"), data)
    slopes = [
        LogisticRegression(C=np.inf, tol=1e-10)
        .fit(np.column_stack([r["kind"] == "own", r["kind"] == "share", r["x"]]), r["y"] == "bad")
        .coef_[0]
        for *_, r in resamples(outcome, data)
    ]
    found = by_name(outcome.result)
    values = [found[name].value for name in ("kind=own", "kind=share", "x")]
    np.testing.assert_allclose(values, np.mean(slopes, axis=0), atol=1e-5)


def test_rows_with_no_target_are_predicted_first():
    data = table().with_columns(pl.col("x2") + 50)
    data[100, "y"] = data[100, "x2"] = None
    result = restrap.run(spec(track="predictions", points=3), data)
    assert [each.row for each in result.estimates] == [0, 1, 100]
    assert result.estimates[2].value == pytest.approx(3 * data[100, 0] - 2 * data[100, 1], abs=0.7)
    assert (result.rows_used, result.rows_dropped) == (119, 1)


def test_three_classes_get_probabilities_that_add_up():
    data = table().with_columns(y=np.array(["a", "b", "c"])[np.digitize(table()["y"], [-2, 2])])
    result = restrap.run(spec([{"type": "lda"}], track="predictions", points=2), data)
    assert [each.name for each in result.estimates[:3]] == ["row 0 [a]", "row 0 [b]", "row 0 [c]"]
    assert sum(each.value for each in result.estimates) == pytest.approx(2)


def test_a_tracked_score_does_not_come_from_the_rows_that_chose_the_model():
    outcome = compute(spec(LASSO, track="score"), table())
    parts = outcome.tables["rows"]()["half_0"].value_counts()
    assert dict(parts.rows()) == {"perturbed": 60, "screening": 30, "held_out": 30}


def test_the_spread_is_blamed_on_its_cause():
    def largest(data, **fields):
        sources = restrap.run(spec(track="predictions", **fields), data).sources.model_dump()
        return max(sources, key=sources.get)

    data, faint = table(), {"method": "noise", "scale": 1e-9}
    assert largest(data) == "data"
    assert largest(data, models=[*LINEAR, {"type": "baseline"}]) == "model"
    assert largest(data, variants={"outliers": ["none", "winsorize"]}, perturbations=faint) == (
        "preparation"
    )
    forest = [{"type": "random_forest", "n_estimators": 2}]
    assert largest(data, models=forest, seeds=2, perturbations=faint) == "seed"


def test_every_perturbation_is_tried_and_recorded():
    methods = ["bootstrap", "subsample", "noise", "parametric", "residual"]
    fields = {"track": "coefficients", "resamples": 60, "variants": ["standard", "robust"]}
    outcome = compute(spec(perturbations=methods, **fields), table(400))
    result = outcome.result
    assert [(each.name, each.fits) for each in result.perturbations] == [(m, 240) for m in methods]
    assert [each.name for each in result.variants] == ["scaling=standard", "scaling=robust"]
    assert outcome.tables["fits"]().filter(stage="perturbation").height == result.fits == 1200
    fits = outcome.tables["replicates"]().filter(name="x0").join(outcome.tables["fits"](), on="fit")
    spreads = dict(fits.filter(half=0).group_by("perturbation").agg(pl.std("value")).rows())
    for method in methods:
        # Least squares on 200 rows; the noise is a tenth of each sd, times slopes of 3 and 2.
        expected = (0.1 * np.hypot(3, 2) if method == "noise" else 1) / np.sqrt(200)
        assert spreads[method] == pytest.approx(expected, rel=0.35)
    rows = outcome.tables["breakdown"]().filter(name="x0", by="perturbation").drop("name", "by")
    assert rows.rows() == [
        tuple(e.model_dump().values()) for e in result.estimates[0].by_perturbation
    ]


def test_no_copy_of_a_row_is_on_both_sides_of_a_fit():
    """One neighbour would win the tuning, and predict noise well, if it could find a row's copy."""
    data = table(200).with_columns(y=np.random.default_rng(5).normal(size=200))
    models = [{"type": "knn", "n_neighbors": [1, 30], "weights": "distance", "tune": True}]
    outcome = compute(spec(models, track="score"), data)
    assert 0.8 < outcome.result.estimates[0].value / data["y"].var() < 1.3
    for half in range(2):
        drawn = outcome.tables["draws"]().filter(half=half)["row"]
        assert not set(drawn) & set(held_out(outcome, half))


def test_clusters_stay_whole_in_halves_and_draws():
    data = table().with_columns(shop=np.arange(120) % 30)
    outcome = compute(spec(cluster="shop", perturbations=["bootstrap", "subsample"]), data)
    draws = outcome.tables["draws"]().with_columns(shop=pl.col("row") % 30)
    shops = draws.group_by("half", "perturbation", "resample", "shop")
    assert set(shops.agg(pl.len(), pl.n_unique("count")).select("len", "count").rows()) == {(4, 1)}
    assert draws.group_by("shop").agg(pl.n_unique("half"))["half"].max() == 1
    assert "shop" not in by_name(outcome.result)


def test_a_series_is_scored_only_on_its_future_and_drawn_in_blocks():
    days = np.random.default_rng(0).permutation(120)
    prepare = {"order_by": "day", "derive": {"ahead": "lead(y, 5)"}}
    outcome = compute(spec(target="ahead", prepare=prepare), table().with_columns(day=days))
    for half in range(2):
        drawn = outcome.tables["draws"]().filter(half=half)["row"]
        assert days[drawn].max() + 5 < days[held_out(outcome, half)].min()
    (blocks,) = outcome.result.perturbations
    assert blocks.name == "blocks"
    assert min(blocks.settings["block_length"]) >= 5


def test_a_threshold_keeps_the_models_past_it():
    models = [*LINEAR, {"type": "baseline"}]
    result = restrap.run(spec(models, metric="r2", threshold=0.5), table())
    assert [each.kept_in for each in result.screened] == [[0, 1], []]
    result = restrap.run(spec(models, metric="r2", threshold=0.999, null="shuffle"), table())
    assert codes_of(result) == {"no_model_kept"}
    assert {each.value for each in result.estimates} == {None}
    assert (result.test, result.fits) == (None, 0)


def test_failed_fits_are_counted_and_left_out():
    models = [*LINEAR, {"type": "knn", "n_neighbors": [40, 100]}]
    result = restrap.run(
        spec(models, track="score", perturbations=["bootstrap", "subsample"]), table()
    )
    assert [each.kept for each in result.screened] == [True, True, False]
    assert (result.fits, result.failed_fits) == (80, 20)
    assert [each.failed_fits for each in result.perturbations] == [0, 20]
    assert [(each.stage, each.count) for each in result.problems] == [
        ("perturbation", 20),
        ("screening", 2),
    ]
    assert {"failed_fits", "unscored_model"} <= codes_of(result)
    assert result.estimates[0].value > 0


def test_models_that_cannot_predict_get_a_warning():
    result = restrap.run(spec([{"type": "tree"}], features=["x3", "x4"]), table())
    assert codes_of(result) == {"no_better_than_baseline"}


def test_a_wide_result_keeps_its_long_outputs_in_tables():
    outcome = compute(spec(LASSO, resamples=2), table(60, 2000))
    result = outcome.result
    assert sum(len(each.by_model) for each in result.estimates) <= 1000
    assert result.estimates[0].by_model
    kept = sum(each.kept for each in result.screened)
    assert outcome.tables["breakdown"]().height == 2000 * kept


def test_a_path_scores_alike_in_batches(monkeypatch):
    whole = restrap.run(spec(LASSO), table()).screened
    monkeypatch.setattr(joint_fits, "_BATCH_CELLS", 7 * 60)
    batched = restrap.run(spec(LASSO), table()).screened
    np.testing.assert_allclose([each.scores for each in batched], [each.scores for each in whole])


def test_chunks_give_the_same_answer_in_any_process_and_order():
    given = spec(
        [{"type": "lasso", "alpha": [1, 0.1]}, *LINEAR],
        perturbations=["residual", "noise"],
        resamples=2,
    )
    parsed, outline = (
        catalog.parse_spec({**given, "null": True, "confidence": 0.5}),
        Outline.of(table()),
    )
    parts = []
    while chunks := catalog.start(parsed, outline).plan(parts):
        done = [catalog.start(parsed, outline).run(chunk[::-1])[::-1] for chunk in chunks[::-1]]
        parts += pickle.loads(pickle.dumps(done[::-1]))
    assert catalog.start(parsed, outline).merge(parts).result == restrap.run(parsed, outline.table)


def test_a_target_named_like_a_pattern_may_have_gaps():
    data = table().rename({"y": "^y.*$", "x0": "^x.*$"})
    data = pl.DataFrame({**data.to_dict(), "^y.*$": [None, *table()["y"][1:]]})
    result = restrap.run(spec(target="^y.*$", track="predictions", points=2), data)
    assert ([each.row for each in result.estimates], result.rows_dropped) == ([0, 1], 1)


def test_column_names_are_only_text():
    data = table().rename({"x0": "^x.*$", "x1": "*", "x2": "fit", "x3": "value"})
    outcome = compute(spec(LASSO, track="coefficients", perturbations="noise"), data)
    assert list(by_name(outcome.result)) == ["^x.*$", "*", "fit", "value", "x4"]
    assert all(build().height for build in outcome.tables.values())


def test_the_frame_follows_noise_and_shuffled_features():
    data = table().with_columns(x1=pl.when(pl.col("x0") < 1).then("x1"), shop=pl.lit("a"))
    given = spec(perturbations="noise", null={"shuffle": ["x1"]}, features=["x0", "x1", "shop"])
    setup = StabilitySetup(catalog.start(catalog.parse_spec(given), Outline.of(data)))
    rows = np.arange(0, 120, 3)
    for problem in (setup.null_tables.table(1), Sampler(setup, REAL, 0, 0).draw(0).problem):
        features = problem.features.take(rows)
        frame = features.as_given()
        assert frame["shop"].equals(data["shop"][rows])
        assert not frame["x1"].equals(data["x1"][rows])
        np.testing.assert_array_equal(frame["x0", "x1"].to_numpy().T, features.columns[:2])
