"""Lasso stability, against R's glmnet and scikit-learn's `lasso_path`.

Each contestant screens a path of 100 penalties on both halves, and then fits the best 10 to 100
resamples. The peers are handed our halves, resamples and path, so that the answers can be compared
selection for selection; at their default tolerances, a few differ. They are spared the held-out
scores and summaries that our time includes.
"""

from typing import Any

import numpy as np

from benchmarks.harness import Agreement, Answer, Case, Columns, PythonPeer, RPeer

ROWS, FEATURES, ACTIVE = 1_000, 630, 25
RESAMPLES, PENALTIES, KEPT = 50, 100, 10
NAMES = [f"x{place}" for place in range(FEATURES)]
SPEC = {
    "kind": "stability",
    "target": "y",
    "features": NAMES,
    "models": [{"type": "lasso"}],
    "resamples": RESAMPLES,
}


def study() -> Columns:
    """The table; each row's half and its count in each draw; and atop `alpha`, the penalties."""
    from restrap.local import compute

    rng = np.random.default_rng(0)
    x = rng.normal(size=(FEATURES, ROWS))
    table = {**dict(zip(NAMES, x, strict=True)), "y": x[:ACTIVE].sum(0) + rng.normal(0, 5, ROWS)}
    outcome = compute(SPEC, table)
    draws, screened = outcome.tables["draws"](), outcome.result.screened
    half, counts, alpha = np.zeros(ROWS), np.zeros((RESAMPLES, ROWS)), np.zeros(ROWS)
    half[draws["row"]], counts[draws["resample"], draws["row"]] = draws["half"], draws["count"]
    alpha[:PENALTIES] = [each.params["alpha"] for each in screened]
    drawn = {f"count{number}": each for number, each in enumerate(counts)}
    return {**table, **drawn, "half": half, "alpha": alpha}


def scores(result: Any) -> Answer:
    return {"scores": [estimate.value for estimate in result.estimates]}


def differ_by(share: float) -> Agreement:
    """The stability scores differ by at most this share of all the selections."""

    def agree(ours: Answer, theirs: Answer) -> bool:
        gaps = np.abs(np.subtract(ours["scores"], theirs["scores"]))
        return bool(gaps.sum() <= share * sum(ours["scores"]))

    return agree


def arrays(columns: Columns) -> Columns:
    x = np.column_stack([columns[name] for name in NAMES])
    counts = np.array([columns[f"count{number}"] for number in range(RESAMPLES)])
    return {**columns, "x": x, "counts": counts}


def solved(x: Any, y: Any, counts: Any, alphas: Any) -> tuple[Any, Any]:
    """On distinct rows with weights, which is quicker than on repeated ones."""
    from sklearn.linear_model import lasso_path

    rows = counts > 0
    x, y, shares = x[rows], y[rows], counts[rows] / counts.sum()
    roots, means = np.sqrt(shares * shares.size), shares @ x
    design = np.asfortranarray((x - means) * roots[:, None])
    spreads = np.sqrt(np.mean(design**2, axis=0))
    design /= spreads
    target = (y - shares @ y) * roots
    path = lasso_path(design, target, alphas=alphas)[1].T / spreads
    return path, shares @ y - path @ means


def lasso_path(given: Columns) -> Answer:
    x, y, alphas, selected = given["x"], given["y"], given["alpha"][:PENALTIES], []
    for side in (0, 1):
        own = given["half"] == side
        path, intercepts = solved(x, y, own, alphas)
        errors = np.mean((y[~own, None] - x[~own] @ path.T - intercepts) ** 2, axis=0)
        kept = alphas[np.sort(np.argsort(errors)[:KEPT])]
        selected += [solved(x, y, counts * own, kept)[0] != 0 for counts in given["counts"]]
    return {"scores": np.mean(selected, axis=(0, 1))}


GLMNET = RPeer(
    "R glmnet",
    f"""
    total <- 0
    for (side in 0:1) {{
      own <- data$half == side
      path <- glmnet(x[own, ], data$y[own], lambda = data$alpha[1:{PENALTIES}])
      errors <- colMeans((data$y[!own] - predict(path, x[!own, ]))^2)
      kept <- path$lambda[sort(order(errors)[1:{KEPT}])]
      for (draw in 1:{RESAMPLES}) {{
        rows <- which(own & counts[, draw] > 0)
        fit <- glmnet(x[rows, ], data$y[rows], weights = counts[rows, draw], lambda = kept)
        total <- total + tabulate(fit$beta@i[fit$beta@x != 0] + 1, {FEATURES})
      }}
    }}
    list(scores = total / {2 * RESAMPLES * KEPT})
    """,
    prepare=f"""
    library(glmnet)
    x <- as.matrix(data[paste0("x", 0:{FEATURES - 1})])
    counts <- as.matrix(data[paste0("count", 0:{RESAMPLES - 1})])
    """,
)

CASES = [
    Case(
        name="Lasso stability, 500 × 630, 100 × 10 fits",
        data=study,
        spec=SPEC,
        answer=scores,
        peers=[GLMNET, PythonPeer("lasso_path", lasso_path, prepare=arrays, target=3)],
        target=2,
        agree=differ_by(0.02),
    )
]
