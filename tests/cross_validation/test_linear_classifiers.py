"""Logistic regression and LDA against scikit-learn, and on the tables where it fails."""

import warnings

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from restrap.core.models import logistic
from restrap.core.models.discriminant import Discriminant
from restrap.core.models.lasso.logistic import SparseLogistic
from restrap.core.models.logistic import Logistic

EXACT = {"solver": "newton-cg", "tol": 1e-12}


def table(rows, width, classes):
    random, y = np.random.default_rng(0), np.arange(rows) % classes
    x = random.normal(size=(rows, width)) + random.normal(size=(rows, 1))
    return x + 0.2 * random.normal(size=(classes, width))[y], y


def test_wide_penalised_logistic_matches_scikit_learn():
    x, y = table(20, 70, 2)
    wanted = LogisticRegression(C=0.5, **EXACT).fit(x, y)
    np.testing.assert_allclose(Logistic(2.0).fit(x, y).coef_, wanted.coef_, atol=1e-8)


@pytest.mark.parametrize(("width", "classes", "c"), [(40, 5, 0.5), (30, 5, np.inf), (520, 2, 9)])
@pytest.mark.parametrize("cells", [2**25, 1], ids=["Hessians", "diagonals"])
def test_logistic_with_many_unknowns_matches_scikit_learn(width, classes, c, cells, monkeypatch):
    monkeypatch.setattr(logistic, "_MOST_CELLS", cells)
    x, y = table(600, width, classes)
    wanted = LogisticRegression(C=c, **EXACT).fit(x, y).predict_proba(x)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(Logistic(1 / c).fit(x, y).predict_proba(x), wanted, atol=1e-5)


@pytest.mark.parametrize(("width", "classes"), [(2, 2), (2, 4), (80, 2), (30, 5)])
def test_a_number_that_separates_some_rows_is_reported(width, classes):
    x, y = table(900, width, classes)
    x[:, 0] = np.where(y == 0, np.maximum(x[:, 0], 0), 0)
    with pytest.warns(UserWarning, match="separated"):
        fitted = Logistic().fit(x, y)
    assert fitted.predict_proba(x)[x[:, 0] > 0, 0].min() > 1 - 1e-6


def test_sparse_logistic_converges_on_columns_of_rates_and_totals():
    x, y = table(200, 3, 4)
    x = np.where(y[:, None] < 2, x, 1e8 * np.exp(x))
    with warnings.catch_warnings(action="error"):
        fitted = SparseLogistic(1.0).fit(x, y)
    alone = SparseLogistic(1.0).fit(x[y < 2], y[y < 2]).predict_proba(x[y < 2])
    assert np.abs(fitted.predict_proba(x[y < 2])[:, :2] - alone).mean() < 0.05


@pytest.mark.parametrize("shrinkage", [0, 0.2, 1, "auto"])
@pytest.mark.parametrize(("rows", "width", "classes"), [(60, 5, 2), (60, 5, 4), (18, 30, 3)])
def test_discriminant_matches_scikit_learn(shrinkage, rows, width, classes):
    x, y = table(rows + 20, width, classes)
    x[:, 1] = x[:, 1] > 0
    given = {"solver": "lsqr", "shrinkage": shrinkage} if shrinkage else {}
    wanted = LinearDiscriminantAnalysis(**given).fit(x[:rows], y[:rows])
    fitted = Discriminant(shrinkage).fit(x[:rows], y[:rows])
    np.testing.assert_allclose(fitted.predict_proba(x), wanted.predict_proba(x), atol=1e-9)
    if classes == 2:
        np.testing.assert_allclose(fitted.coef_, wanted.coef_, atol=1e-9)


@pytest.mark.parametrize("shrinkage", [0, 0.2, "auto"])
def test_discriminant_gives_the_priors_if_nothing_varies_within_a_class(shrinkage):
    x, y = np.full((10, 2), 0.1), 1 * (np.arange(10) < 3)
    np.testing.assert_allclose(Discriminant(shrinkage).fit(x, y).predict_proba(x[:1]), [[0.7, 0.3]])


def test_discriminant_finds_no_signal_in_a_constant_or_an_offset():
    x, y = table(50, 3, 3)
    x = x.round(3) * 1000
    wider = np.column_stack([x + 1.7e12, np.full(50, 0.1)])
    wanted = Discriminant().fit(x, y).predict_proba(x)
    np.testing.assert_allclose(Discriminant().fit(wider, y).predict_proba(wider), wanted, atol=1e-6)
