"""Descriptions of what to fit. They are plain values, and load no library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import comb
from typing import Any, Literal

Imputation = Literal["median", "mean", "most_frequent", "zero"]
Scaling = Literal["standard", "robust", "range", "none"]
OutlierRule = Literal["none", "winsorize", "drop"]

LEAST_SQUARES = "restrap.core.models.least_squares.LeastSquares"
LOGISTIC = "restrap.core.models.logistic.Logistic"
MEAN = "restrap.core.models.estimators.Mean"
PRIOR = "restrap.core.models.estimators.Prior"
MAX_LEVELS = 250
INNER_FOLDS = 5


@dataclass(frozen=True)
class Preparation:
    """The judgement calls in preparing numeric features. Each is learned from training rows."""

    imputation: Imputation = "median"
    """What fills a missing number. A flag column marks it too."""
    scaling: Scaling = "standard"
    """For candidates with `scale`: by mean and sd, by median and IQR, to [0, 1], or not at all."""
    outliers: OutlierRule = "none"
    """`winsorize` holds features within their 1st and 99th percentiles. `drop` leaves out the
    training rows with a feature more than three IQRs past a quartile."""


@dataclass(frozen=True)
class Cost:
    """A rough model of one fit's seconds, to size chunks and to refuse absurd jobs."""

    fixed: float = 1e-3
    per_cell: float = 5e-8
    per_pair: float = 0.0
    """For each pair of rows, and each column."""


@dataclass(frozen=True)
class Shape:
    """What the cost of a fit depends on."""

    rows: int
    features: int
    numbers: int
    indicators: int
    """The 0/1 columns for categories and for missing numbers."""
    incomplete: bool = False
    """Whether any number is missing."""
    pooled: bool = False
    """Whether a category has more than `MAX_LEVELS` levels."""


@dataclass(frozen=True)
class Candidate:
    """One model, with every setting fixed or else to be chosen inside each training set."""

    name: str
    type: str
    estimator: str
    """The import path of a class with scikit-learn's interface."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of that class."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The same as the spec names them, with `degree`, `select` and `scale`."""
    degree: int = 1
    select: int | None = None
    scale: bool = False
    options: tuple["Candidate", ...] = ()
    """If there are any, the best of these is fitted in its place."""
    metric: str = ""
    """What says which option is best."""
    complexity: tuple[float, ...] = ()
    """Sorts simpler models first."""
    cost: Cost = Cost()
    single_precision: bool = False
    """Whether the estimator rounds its columns to about seven digits, and seven decimals."""

    @property
    def penalty(self) -> float | None:
        """For least squares and logistic fits, the weight of the squared coefficients."""
        own = self.estimator in (LEAST_SQUARES, LOGISTIC) and not self.options
        return self.params["penalty"] if own else None

    @property
    def featureless(self) -> bool:
        return self.estimator in (MEAN, PRIOR)

    def has_shortcut(self, shape: Shape) -> bool:
        """Whether one design, made from all rows, can give every fold's own model exactly.

        Selection differs from fold to fold, and so does a product with a filled-in value.
        """
        if self.featureless:
            return True
        selects = self.select is not None and self.select < shape.features
        varies = selects or shape.pooled or (self.degree > 1 and shape.incomplete)
        return self.penalty is not None and not varies and self.width(shape) < max(shape.rows, 200)

    @property
    def fits(self) -> int:
        return 1 + INNER_FOLDS * len(self.options)

    def width(self, shape: Shape) -> int:
        """At most how many columns the model sees."""
        numbers = min(shape.numbers, self.select or shape.numbers)
        own = comb(numbers + self.degree, self.degree) - 1 + shape.indicators
        return max([own, *(option.width(shape) for option in self.options)])

    def seconds(self, shape: Shape) -> float:
        """A guess at one fit's time, tuning included."""
        rows, cost, width = shape.rows, self.cost, self.width(shape) + 3
        own = cost.fixed + rows * width * (cost.per_cell + rows * cost.per_pair)
        own += rows * shape.features * 2e-8 + rows * width * min(rows, width) * 1e-10
        inner = (
            each.seconds(shape) / (20 if each.has_shortcut(shape) else 1) for each in self.options
        )
        return own + INNER_FOLDS * sum(inner)
