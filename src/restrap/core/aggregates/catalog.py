"""Every aggregate and metric, by name."""

import re
from dataclasses import replace

from restrap.core.aggregates import (  # noqa: F401
    curves,
    logistic,
    matrices,
    metrics,
    ranking,
    statistics,
)
from restrap.core.aggregates.definition import AGGREGATES, CONSTANTS, METRICS, Aggregate, Metric
from restrap.errors import suggestion

__all__ = ["AGGREGATES", "METRICS", "Aggregate", "Metric", "metric_named"]

_NUMBER = r"\s*-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*"
_WITH_PARAMETERS = re.compile(rf"(\w+)\(({_NUMBER}(?:,{_NUMBER})*)\)")


def metric_named(text: str) -> Metric:
    """The metric that a spec names, with any parameters in brackets. Raises `ValueError`."""
    called = _WITH_PARAMETERS.fullmatch(text)
    name, values = (called[1], called[2].split(",")) if called else (text, [])
    if name not in METRICS and "(" in name:
        raise ValueError(
            f"{text[:100]!r} is not a metric with numbers in brackets, as `pinball(0.9)` is. Write "
            'a formula as {"name": …, "formula": …, "better": …}.'
        )
    if name not in METRICS:
        raise ValueError(f"{text[:100]!r} is not a choice here. {suggestion(name, METRICS)}")
    metric, constants = METRICS[name], tuple(map(float, values))
    wanted = [each for each in metric.parameters if each.takes in CONSTANTS]
    if len(constants) != len(wanted):
        names = ", ".join(each.name for each in wanted)
        raise ValueError(f"write `{name}({names})`." if wanted else f"write just `{name}`.")
    for parameter, value in zip(wanted, constants, strict=True):
        if not (allowed := CONSTANTS[parameter.takes]).holds(value):
            raise ValueError(f"`{parameter.name}` of `{name}` is {allowed.wording}.")
    return replace(metric, constants=constants, text=text) if constants else metric
