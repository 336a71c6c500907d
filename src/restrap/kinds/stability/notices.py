"""What a reader of a stability result should know."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from restrap.analysis.modelling.dependence import dependence_notice
from restrap.analysis.modelling.features import feature_notices
from restrap.core.models.problem import as_loss
from restrap.kinds.stability.layout import found_in, roles_of
from restrap.kinds.stability.spec import StabilityResult
from restrap.kinds.stability.study import Study
from restrap.records import Notice

_MOST_ABOUT_FEATURES = 50


def notices(study: Study, result: StabilityResult) -> list[Notice]:
    spec, outline = study.spec, study.outline
    roles = roles_of(spec, outline)
    about_features = feature_notices(outline, spec.prepare, spec.target, study.features, roles)
    return [
        *_about_screening(study, result),
        *_about_fits(result),
        *_about_rows(study),
        *islice(about_features, _MOST_ABOUT_FEATURES),
    ]


def _about_screening(study: Study, result: StabilityResult) -> Iterator[Notice]:
    pairs = [(half.kept_score, half.baseline_score) for half in result.halves]
    losses = as_loss(study.metric, np.array(pairs, dtype=float))
    if empty := sum(half.kept_score is None for half in result.halves):
        rest = "the estimates are null" if empty == 2 else "the estimates rest on the other alone"
        test = ", and the PCS test was not run" if study.spec.null else ""
        yield Notice(
            code="no_model_kept",
            message=f"No model passed screening in {'either' if empty == 2 else 'one'} half, so "
            f"{rest}{test}. See the scores in `screened`.",
        )
    elif losses[:, 0].sum() >= losses[:, 1].sum():
        yield Notice(
            code="no_better_than_baseline",
            message="The kept models predict held-out rows no better than one that ignores the "
            "features, so what they agree on says little about the target.",
        )


def _about_fits(result: StabilityResult) -> Iterator[Notice]:
    for failed, code, what in ((True, "failed_fits", "failed"), (False, "fit_warning", "warned")):
        if own := [each for each in result.problems if each.failed == failed]:
            rule = " A failed fit counts in no estimate." if failed else ""
            message = f"{own[0].count:,} fits of {own[0].model!r} {what}: {own[0].reason}{rule}"
            yield Notice(code=code, message=f"{message} `problems` lists the rest.")
    unscored = sum(None in each.scores for each in result.screened)
    if unscored:
        yield Notice(
            code="unscored_model",
            message=f"{unscored} of the candidates had no score in a half, and were dropped there: "
            f"a fit failed, or {result.metric} was undefined.",
        )
    undefined = sum(each.value is None for each in result.estimates)
    if undefined and result.fits:
        yield Notice(
            code="undefined_estimate",
            message=f"{undefined} of the estimates are null, since no fit gave them a value: the "
            "fits failed, lacked a level or a class, or had no defined score.",
        )


def _about_rows(study: Study) -> Iterator[Notice]:
    imputations = {each.imputation for each in study.preparations}
    if len(imputations) > 1 and not study.problem.features.incomplete.any():
        message = "No numeric feature has a missing value, so the ways of imputing are all alike."
        yield Notice(code="nothing_to_impute", message=message)
    if found := found_in(study.spec):
        yield dependence_notice(found, "cluster" if found.group else "time")
    if copies := study.layout.copies:
        yield copies.notice("cluster", kept_together=copies.groups is not None)
