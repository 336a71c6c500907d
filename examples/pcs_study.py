"""Ranks features by PCS stability and by p-value, and compares the ROC curves.

The design follows the simulation of Yu and Kumbier (2020), "Veridical data science": 1,000 rows and
630 standardised features, of which 25 are active. Each of six settings is run at several levels of
noise. A plain ranking by correlation is the yardstick. All the data are synthetic.

    python examples/pcs_study.py [--runs 6] [--noise 5 10 20] [--settings Rules] [--curves roc.csv]
"""

import argparse
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats
from sklearn.linear_model import LassoCV
from sklearn.metrics import roc_auc_score, roc_curve

import restrap

ROWS, FEATURES, ACTIVE = 1_000, 630, 25
NOISE_SDS = (5.0, 10.0, 20.0)  # The signal has a standard deviation of 5.
LEFT_OUT = 12
RULES = 13
FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)
SPEC = {"kind": "stability", "target": "y", "models": [{"type": "lasso"}]}

Setting = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]


def gaussian(x: np.ndarray, sd: float, rng: np.random.Generator) -> np.ndarray:
    return x[:, :ACTIVE].sum(axis=1) + sd * rng.normal(size=ROWS)


def student_t(x: np.ndarray, sd: float, rng: np.random.Generator) -> np.ndarray:
    """Three degrees of freedom, scaled to the same variance."""
    return x[:, :ACTIVE].sum(axis=1) + sd * rng.standard_t(3, ROWS) / np.sqrt(3)


def block_correlated(x: np.ndarray, sd: float, rng: np.random.Generator) -> np.ndarray:
    """Errors have a correlation of 0.5 within blocks of 50 rows."""
    errors = rng.normal(size=ROWS // 50).repeat(50) + rng.normal(size=ROWS)
    return x[:, :ACTIVE].sum(axis=1) + sd * errors / np.sqrt(2)


def heteroskedastic(x: np.ndarray, sd: float, rng: np.random.Generator) -> np.ndarray:
    """A row's error grows with its signal."""
    signal = x[:, :ACTIVE].sum(axis=1)
    return signal + sd * np.abs(signal) / signal.std() * rng.normal(size=ROWS)


def rules(x: np.ndarray, sd: float, rng: np.random.Generator) -> np.ndarray:
    """Each rule fires when both features of a pair are positive. The sum has the usual variance."""
    pairs = np.resize(np.arange(ACTIVE), (RULES, 2))
    signal = (x[:, pairs] > 0).all(axis=2).sum(axis=1)
    return np.sqrt(ACTIVE) * signal / signal.std() + sd * rng.normal(size=ROWS)


# Each setting's response, and how many active features its table lacks.
SETTINGS: dict[str, tuple[Setting, int]] = {
    "Gaussian": (gaussian, 0),
    "Student t": (student_t, 0),
    "Block-correlated": (block_correlated, 0),
    "Heteroskedastic": (heteroskedastic, 0),
    "Features left out": (gaussian, LEFT_OUT),
    "Rules": (rules, 0),
}


def simulate(
    setting: str, seed: int, sd: float = NOISE_SDS[0]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A table, and which of its features are active."""
    response, left_out = SETTINGS[setting]
    rng = np.random.default_rng(seed)
    x = stats.zscore(rng.normal(size=(ROWS, FEATURES)))
    table = {f"x{place}": x[:, place] for place in range(left_out, FEATURES)}
    return {**table, "y": response(x, sd, rng)}, np.arange(left_out, FEATURES) < ACTIVE


def by_stability(table: dict[str, np.ndarray]) -> np.ndarray:
    return np.array([estimate.value for estimate in restrap.run(SPEC, table).estimates])


def by_p_value(table: dict[str, np.ndarray]) -> np.ndarray:
    """1 − p from least squares on a cross-validated lasso's selection, and 0 for the rest."""
    *columns, y = table.values()
    x = np.column_stack(columns)
    chosen = LassoCV(eps=0.01, cv=5).fit(x, y).coef_ != 0
    design = np.column_stack([x[:, chosen], np.ones(len(y))])
    coefficients, (squares,), *_ = np.linalg.lstsq(design, y)
    freedom = len(y) - design.shape[1]
    errors = np.sqrt(squares / freedom * np.diag(np.linalg.inv(design.T @ design)))
    ranking = np.zeros(x.shape[1])
    ranking[chosen] = 1 - 2 * stats.t.sf(np.abs(coefficients / errors), freedom)[:-1]
    return ranking


def by_correlation(table: dict[str, np.ndarray]) -> np.ndarray:
    *columns, y = table.values()
    return np.abs(np.array(columns) @ (y - y.mean()))


RANKINGS = {"stability": by_stability, "p-value": by_p_value, "correlation": by_correlation}


def measure(setting: str, sd: float, seed: int) -> list[dict[str, object]]:
    table, active = simulate(setting, seed, sd)
    rankings = {name: rank(table) for name, rank in RANKINGS.items()}
    return [
        {
            "setting": setting,
            "noise": sd,
            "ranking": name,
            "auc": roc_auc_score(active, ranking),
            "false_positive_rate": FALSE_POSITIVE_RATES.tolist(),
            "true_positive_rate": np.interp(
                FALSE_POSITIVE_RATES, *roc_curve(active, ranking)[:2]
            ).tolist(),
        }
        for name, ranking in rankings.items()
    ]


def summary(runs: pl.DataFrame) -> list[str]:
    rankings = runs.partition_by("ranking")
    gain = (rankings[0]["auc"] - rankings[1]["auc"]).to_numpy()
    error = f" ± {stats.sem(gain):.3f}" if gain.size > 1 else ""
    curves = [np.mean(each["true_positive_rate"].to_list(), axis=0) for each in rankings]
    found = (
        " / ".join(f"{np.interp(rate, FALSE_POSITIVE_RATES, each):.2f}" for each in curves)
        for rate in (0.01, 0.05)
    )
    areas = " / ".join(f"{each['auc'].mean():.3f}" for each in rankings)
    return [areas, f"{gain.mean():+.3f}{error}", *found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=6, help="simulated tables per setting")
    parser.add_argument("--noise", type=float, nargs="+", default=NOISE_SDS, help="the noise's sds")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--curves", type=Path, help="a CSV file for the mean ROC curves")
    given = parser.parse_args()
    print("| Noise sd | Setting | AUC | Stability less p-value | TPR at 1% | TPR at 5% |")
    print("|--:|---|---|---|---|---|")
    measured = []
    for sd, setting in product(given.noise, given.settings):
        tables = (measure(setting, sd, seed) for seed in range(given.runs))
        runs = pl.DataFrame([row for table in tables for row in table])
        print(f"| {sd:g} | {setting} | {' | '.join(summary(runs))} |", flush=True)
        measured.append(runs)
    if given.curves:
        points = pl.concat(measured).explode("false_positive_rate", "true_positive_rate")
        curves = points.group_by(
            "noise", "setting", "ranking", "false_positive_rate", maintain_order=True
        )
        curves.agg(pl.mean("true_positive_rate")).write_csv(given.curves)


if __name__ == "__main__":
    main()
