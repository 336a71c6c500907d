"""Every aggregate and metric, by name."""

import re
from dataclasses import replace

from restrap.core.aggregates import logistic, matrices, metrics, statistics  # noqa: F401
from restrap.core.aggregates.definition import AGGREGATES, CONSTANTS, METRICS, Aggregate, Metric
from restrap.errors import suggestion

__all__ = ["AGGREGATES", "METRICS", "Aggregate", "Metric", "metric_named"]

_WITH_PARAMETERS = re.compile(r"(\w+)\((\s*-?[\d.]+\s*(?:,\s*-?[\d.]+\s*)*)\)")


def metric_named(text: str) -> Metric:
    """The metric that a spec names, with any parameters in brackets. Raises `ValueError`."""
    called = _WITH_PARAMETERS.fullmatch(text)
    name, values = (called[1], called[2].split(",")) if called else (text, [])
    if name not in METRICS:
        raise ValueError(f"{text[:100]!r} is not a choice here. {suggestion(name, METRICS)}")
    metric, constants = METRICS[name], tuple(map(float, values))
    wanted = [each for each in metric.parameters if each.takes in CONSTANTS]
    if len(constants) != len(wanted):
        names = ", ".join(each.name for each in wanted)
        raise ValueError(f"write `{name}({names})`." if wanted else f"write just `{name}`.")
    for parameter, value in zip(wanted, constants, strict=True):
        low, high = CONSTANTS[parameter.takes]
        if not low <= value <= high:
            raise ValueError(f"`{parameter.name}` is a number from {low} to {high}.")
    return replace(metric, constants=constants, text=text) if constants else metric
