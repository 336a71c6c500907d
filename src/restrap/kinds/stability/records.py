"""The parts of a `stability` result."""

from typing import Any, Literal

from restrap.records import Estimate, Histogram, Interval, Number, Record


class SpreadSources(Record):
    """The share of the variance over all fits that each source causes. They add up to 1."""

    split: float
    """Which half was perturbed, with the models kept for it."""
    data: float
    """The draw of the perturbed data."""
    preparation: float
    """The variant."""
    model: float
    """The kept model."""
    seed: float
    """The algorithm's seed. With `seeds: 1` this is 0, and its part counts as the data's."""
    interaction: float
    """Sources acting together, as when two models react differently to one draw."""


class Breakdown(Record):
    """An estimate from only the fits of one model, variant or perturbation."""

    name: str
    """The model, variant or perturbation."""
    value: Number
    """The mean over its fits."""
    low: Number
    """The lower end of its perturbation interval."""
    high: Number
    """The upper end."""


class StabilityEstimate(Estimate):
    """What was tracked, over all the fits: its mean, standard deviation and percentiles."""

    feature: str | None
    """The feature that it is about."""
    row: int | None
    """For a prediction, the row of your table, counting from 0."""
    rank: int
    """Its place, from 1, by value; for coefficients, by size in the feature's own sd. Equal values
    follow the table's order."""
    stability: Number
    """The share of fits that select the feature, find it important, or agree with the value's
    sign. Null unless it is about a feature."""
    stable: bool | None
    """Whether the interval stays on one side of 0 under every model, variant and perturbation, and
    `held_out_p_value` is at most 1 − `confidence`."""
    held_out_p_value: Number = None
    """Tests whether the effect that the best model finds in each half shows in the other. It is
    adjusted for all the estimates. Null unless it is about a feature."""
    sources: SpreadSources | None
    """What causes its spread. Null if there is none."""
    by_model: list[Breakdown]
    """Under each kept model. In a large result only the top ranks have these three lists; the
    table `breakdown` has them all."""
    by_variant: list[Breakdown]
    """Under each variant, if there are several."""
    by_perturbation: list[Breakdown]
    """Under each perturbation, if there are several."""
    p_value: Number
    """With `null`: the PCS test of this feature, adjusted for all the features tested."""
    null: Breakdown | None
    """With `null`: the mean and percentiles of this estimate's value over the null tables."""


class ScreenedModel(Record):
    """A candidate, and how it fared on held-out rows."""

    name: str
    """Its name."""
    params: dict[str, Any]
    """The settings that it was given."""
    score: Number
    """Its held-out score, averaged over the halves and variants."""
    scores: list[Number]
    """The same for each half. Null where a fit failed or the metric was undefined."""
    kept: bool
    """Whether it was kept for any half."""
    kept_in: list[int]
    """The halves that it was kept for, counting from 0."""
    selects_by: Literal["fit", "shuffling"] | None
    """For `selection`: whether its fit leaves features out, or it selects those whose shuffling
    raises its held-out loss by two standard errors."""


class HalfRecord(Record):
    """One of the two splits."""

    perturbed_rows: int
    """The rows that the models were fitted to."""
    held_out_rows: int
    """The rows that they were screened and scored on."""
    baseline_score: Number
    """The held-out score of a model that ignores the features."""
    kept_score: Number
    """The mean held-out score of the kept models."""
    best_std_error: Number = None
    """With `keep: "within_one_se"`, the standard error of the best model's held-out score."""


class TriedPerturbation(Record):
    """A perturbation of the data or of its preparation, and how its fits went."""

    name: str
    """Its name in the breakdowns and tables."""
    settings: dict[str, Any]
    """What it was, with the defaults filled in."""
    fits: int
    """The fits made under it."""
    failed_fits: int
    """Those that failed, and so count in no estimate."""
    score: Number
    """The others' mean held-out score."""


class FitProblem(Record):
    """Fits of one model that failed, or warned, for one reason."""

    model: str
    """The model's name."""
    stage: Literal["screening", "perturbation", "test"]
    """When it happened."""
    failed: bool
    """Whether the fits failed. If not, they only warned."""
    reason: str
    """What went wrong."""
    count: int
    """In how many fits."""


class NullTest(Record):
    """The PCS test: whether the kept models predict better than they do on null tables."""

    statistic: Number
    """Their mean held-out score."""
    p_value: Number
    """The share of tables, the real one included, that score at least as well. In time, it is at
    least the share whose strongest feature has as much evidence."""
    textbook_p_value: Number = None
    """The share that score at least as well, with no allowance for a changing spread."""
    rejected: bool
    """Whether `p_value` is at most 1 − `confidence`."""
    significant: list[str]
    """The features whose own p-value is that small too."""
    repeats: int
    """The number of null tables."""
    null_interval: Interval
    """The percentiles of the score over the null tables."""
    histogram: Histogram
    """The score over the null tables."""
