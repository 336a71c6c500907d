"""The bootstrap schemes, as a spec names them, and the formulas that each suits."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from restrap.analysis.resampling.design import SamplingDesign
from restrap.analysis.specs import Column, Options
from restrap.core.aggregates import AGGREGATES
from restrap.core.resampling.families import Family
from restrap.errors import InputError
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import AstNode, Call, columns_in, walk
from restrap.formula.values import equalities
from restrap.tables.outline import Outline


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
    """Keep the rows where they are, and redraw their errors."""

    method: Literal["residual", "wild"]
    """`residual` resamples the residuals of `coef`. `wild` flips their signs, for unequal or
    changing variance, and also serves `mean` and `sharpe`."""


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


def usual_scheme(formulas: Formulas) -> AnyScheme:
    """Single rows would break up the runs that a statistic of rows in order depends on."""
    return BlockScheme(method="stationary") if formulas.in_order else IidScheme()


def check_scheme(
    scheme: AnyScheme, formulas: Formulas, design: SamplingDesign, outline: Outline
) -> AnyScheme:
    """The scheme with its defaults filled in, if it suits the formulas and the design."""
    if design.cluster is not None and scheme.method in ("residual", "parametric"):
        problem = (
            f"`{scheme.method}` treats rows as independent. Use `iid` or `wild` with clusters."
        )
        raise InputError(problem, field="scheme")
    if isinstance(scheme, ErrorScheme):
        for node in formulas.formulas:
            _check_errors(scheme, node, formulas)
    if not isinstance(scheme, ParametricScheme):
        return scheme
    columns = scheme.columns or _measurements(formulas, outline)
    for name in columns:
        outline.require(name, "number", field="scheme.columns")
    if not columns or not set(columns) <= set(formulas.required_columns):
        problem = "name numeric columns that the statistics use, for the scheme to draw."
        raise InputError(problem, field="scheme.columns")
    if len(columns) > 1 and scheme.family not in ("normal", "lognormal"):
        problem = f"`{scheme.family}` draws one column, and would lose how {columns} are related."
        raise InputError(problem, field="scheme.family")
    return scheme.model_copy(update={"columns": list(dict.fromkeys(columns))})


def _check_errors(scheme: ErrorScheme, formula: AstNode, formulas: Formulas) -> None:
    fit = formula.arguments[0] if isinstance(formula, Call) and formula.name == "[]" else formula
    if any(node == fit and call.aggregate.has_residuals for node, call in formulas.calls.items()):
        return
    only = f"the `{scheme.method}` scheme applies only to `coef(y, x, …)`"
    if scheme.method == "residual":
        formula.refuse(f"{only}.")
    allowed = [name for name, each in AGGREGATES.items() if each.sign_flips]
    for call in walk(formula):
        if isinstance(call, Call) and call in formulas.calls and call.name not in allowed:
            call.refuse(f"{only}, and to formulas of `{'` and `'.join(allowed)}`.")


def _measurements(formulas: Formulas, outline: Outline) -> list[str]:
    """The numeric columns that the formulas use neither as labels nor as weights."""
    labels = {name for node in formulas.formulas for name, _ in equalities(node)}
    for call in formulas.calls.values():
        for node in (*call.taking("condition", "labels", "classes", "answers"), call.where):
            if not isinstance(node, Call | None):
                labels.update(columns_in(node))
    numeric = (name for name in formulas.required_columns if outline.types[name] == "number")
    return [name for name in numeric if name not in labels | weight_columns(formulas)]


def weight_columns(formulas: Formulas) -> set[str]:
    nodes = (call.weight for call in formulas.calls.values() if call.weight is not None)
    return {name for node in nodes for name in columns_in(node)}
