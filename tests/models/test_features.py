"""A model's own `features`."""

import pytest

from restrap.errors import InputError
from restrap.kinds import catalog
from restrap.tables.outline import Outline
from restrap.tables.sources import as_table
from tests.models.shop import SHOP, run, spec, table

FRAME = SHOP.drop(columns="review")


@pytest.mark.parametrize("split", [{"method": "kfold", "folds": 3}, {"method": "leave_one_out"}])
def test_own_features_give_what_the_same_features_for_all_would(split):
    own = ["gappy", "x"]
    models = [
        {"type": "linear"},
        {"type": "ridge", "alpha": [1, 30], "degree": 2},
        {"type": "lasso", "alpha": 0.1},
        {"type": "knn"},
        {"type": "linear", "select": 1},
        {"type": "tree", "max_depth": [1, 2], "tune": split["method"] == "kfold"},
    ]
    wanted = run("spent", models, FRAME, features=own, split=split).models
    narrowed = [{**each, "features": own} for each in models]
    *found, shared = run(
        "spent", [*narrowed, {"type": "ridge"}], FRAME, features=["shop", "gappy"], split=split
    ).models
    for first, second in zip(found, wanted, strict=True):
        assert first.scores["mse"].value == pytest.approx(second.scores["mse"].value)
        assert first.aic == pytest.approx(second.aic)
    assert shared.params["features"] == ["shop", "gappy"]


def test_checking_twice_changes_nothing_and_a_models_own_lag_orders_the_rows():
    models = [{"type": "linear"}, {"type": "linear", "features": ["x", "before"]}]
    given = spec("spent", models, features=["x"], prepare={"derive": {"before": "lag(spent)"}})
    outline = Outline.of(as_table(table("spent", FRAME)))
    checked = catalog.check(catalog.parse_spec({**given, "split": None}), outline)
    assert (checked.features, checked.split.method) == (["x", "before"], "time_series")
    assert catalog.check(checked, outline) == checked


@pytest.mark.parametrize(("name", "said"), [("spent", "is the target"), ("shpo", "mean 'shop'")])
def test_own_features_are_checked(name, said):
    with pytest.raises(InputError, match=said) as refusal:
        run("spent", [{"type": "linear"}, {"type": "linear", "features": [name]}], FRAME)
    assert refusal.value.field == "models[1].features"
