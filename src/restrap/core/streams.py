"""NumPy random streams that depend on the seed and a position alone."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, *position: int) -> np.random.Generator:
    """The generator for, say, fold assignment in repeat 3: `stream(seed, "folds", 3)`."""
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *position))
    )
