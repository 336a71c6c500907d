import tracemalloc

import numpy as np

import restrap


def test_a_path_on_a_tall_table_never_holds_every_penaltys_predictions():
    spec = {"kind": "stability", "target": "y", "models": [{"type": "lasso"}], "resamples": 2}
    a, b, noise = np.random.default_rng(0).normal(size=(3, 400_000))
    restrap.run(spec, {"a": a[:99], "b": b[:99], "y": noise[:99]})  # Loads the kernels.
    tracemalloc.start()
    restrap.run(spec, {"a": a, "b": b, "y": a + noise})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * noise.nbytes / 2
