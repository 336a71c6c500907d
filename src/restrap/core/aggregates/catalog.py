"""Every aggregate and metric, by name."""

from restrap.core.aggregates import contrasts, matrices, metrics, moments, order  # noqa: F401
from restrap.core.aggregates.definition import AGGREGATES, METRICS, Aggregate, Metric

__all__ = ["AGGREGATES", "METRICS", "Aggregate", "Metric"]
