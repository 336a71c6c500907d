"""The bootstrap schemes, as a spec names them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from restrap.analysis.specs import Column, Options
from restrap.core.resampling.families import Family


class IidScheme(Options):
    """Draw rows, or whole clusters, with replacement."""

    method: Literal["iid"] = "iid"
    """The ordinary bootstrap."""


class BayesianScheme(Options):
    """Give rows smooth random weights, so that none is ever left out."""

    method: Literal["bayesian"] = "bayesian"
    """The Bayesian bootstrap."""


class BlockScheme(Options):
    """Draw runs of neighbouring rows, or of clusters, for data in time order."""

    method: Literal["moving_block", "circular_block", "stationary"]
    """Circular blocks wrap around the end. Stationary ones also vary in length."""
    block_length: int | None = Field(default=None, ge=1, le=10**9)
    """The blocks' (mean) length. By default it is chosen from the data."""


class ParametricScheme(Options):
    """Draw new values from a distribution that is fitted within each group of rows."""

    method: Literal["parametric"] = "parametric"
    """The parametric bootstrap."""
    family: Family = "normal"
    """The distribution. Only `normal` and `lognormal` can draw several columns together."""
    columns: list[Column] | None = Field(default=None, min_length=1, max_length=200)
    """The columns to draw; the others define the groups. By default, all but labels and weights."""


class ErrorScheme(Options):
    """For `coef`: keep the predictors, and redraw the errors."""

    method: Literal["residual", "wild"]
    """`residual` resamples the residuals. `wild` flips their signs, for unequal variance."""


def _spelled_out(given: Any) -> Any:
    if isinstance(given, str):
        return {"method": given}
    return {"method": "iid", **given} if isinstance(given, dict) else given


RowScheme = Annotated[
    IidScheme | BayesianScheme | BlockScheme,
    Field(discriminator="method"),
    BeforeValidator(_spelled_out),
]
AnyScheme = Annotated[
    IidScheme | BayesianScheme | BlockScheme | ParametricScheme | ErrorScheme,
    Field(discriminator="method"),
    BeforeValidator(_spelled_out),
]


def draws_cells(scheme: AnyScheme) -> bool:
    """Whether identical rows can be drawn as one row with a count."""
    return isinstance(scheme, IidScheme | BayesianScheme)
