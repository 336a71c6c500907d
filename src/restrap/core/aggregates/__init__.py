"""The statistics and metrics that a spec can name, each defined once, as sums over rows."""

# Importing a file of definitions registers them.
from restrap.core.aggregates import (  # noqa: F401
    curves,
    logistic,
    matrices,
    metrics,
    probabilities,
    ranking,
    statistics,
)
from restrap.core.aggregates.definition import AGGREGATES, METRICS, Aggregate, Metric, metric_named

__all__ = ["AGGREGATES", "METRICS", "Aggregate", "Metric", "metric_named"]
