"""Measures how often the PCS test rejects at 5%, on synthetic tables with and without signal.

python examples/pcs_study_size.py [--runs 200]
"""

import argparse

import numpy as np

import restrap

FEATURES, ACTIVE = 20, 2
SPEC = {
    "kind": "stability",
    "target": "y",
    "models": [{"type": "lasso"}],
    "keep": 3,
    "resamples": 2,
    "null": {"repeats": 19, "resamples": 2},
}

# The features and the error, a line each; and the column that says how the rows hang together.
Draw = tuple[np.ndarray, dict[str, np.ndarray]]


def independent(rng: np.random.Generator) -> Draw:
    return rng.normal(size=(FEATURES + 1, 200)), {}


def clustered(rng: np.random.Generator) -> Draw:
    """60 clusters of 2 to 8 rows, with a correlation of 0.8 within each."""
    cluster = np.repeat(np.arange(60), rng.integers(2, 9, 60))
    shared = rng.normal(size=(FEATURES + 1, 60))[:, cluster]
    return (2 * shared + rng.normal(size=shared.shape)) / np.sqrt(5), {"cluster": cluster}


def autocorrelated(rng: np.random.Generator) -> Draw:
    """400 rows, with a correlation of 0.8 between neighbours."""
    weights = 0.6 * 0.8 ** np.arange(41)
    series = [np.convolve(each, weights, "valid") for each in rng.normal(size=(FEATURES + 1, 440))]
    return np.array(series), {"time": np.arange(400)}


def outcome(draw: Draw, slope: float, seed: int) -> tuple[bool, float, bool]:
    """Whether the test rejected, the share of active features found, and whether any other was."""
    (*x, error), roles = draw
    table = {f"x{place}": column for place, column in enumerate(x)}
    table |= {**roles, "y": slope * sum(x[:ACTIVE]) + error}
    test = restrap.run({**SPEC, **{role: role for role in roles}, "seed": seed}, table).test
    active = {f"x{place}" for place in range(ACTIVE)} if slope else set()
    found = set(test.significant)
    return test.rejected, len(found & active) / ACTIVE, bool(found - active)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200, help="tables of pure noise per design")
    runs = parser.parse_args().runs
    print("| Rows | Slope | Tables | Rejected | Active features found | Any other feature named |")
    print("|---|--:|--:|--:|--:|--:|")
    for design in (independent, clustered, autocorrelated):
        for slope, count in ((0, runs), (0.6, max(runs // 4, 1))):
            seen = [outcome(design(np.random.default_rng(i)), slope, i) for i in range(count)]
            shares = " | ".join(f"{share:.1%}" for share in np.mean(seen, axis=0))
            print(f"| {design.__name__} | {slope} | {count} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
