"""How a cross-validation reads."""

from functools import partial

from restrap.analysis.validation.records import ValidatedModel
from restrap.kinds.cross_validation.charts import charts
from restrap.kinds.cross_validation.spec import CrossValidationResult
from restrap.reports import scores, wording
from restrap.reports.shapes import Cells, Report, ReportTable, words
from restrap.reports.text import shown
from restrap.reports.wording import counted, number


def report(result: CrossValidationResult) -> Report:
    ranked = scores.best_first(
        result.models, result.ranked_by, lambda model: model.scores[result.ranked_by].value
    )
    compared = result.comparisons
    baseline = shown(compared[0].baseline, 60) if compared else ""
    tables = [
        ReportTable.of("Models, best first", ranked, partial(_cells, result)),
        ReportTable.of(f"Against {baseline}", compared, scores.comparison_cells),
    ]
    notes = [
        f"{counted(result.fold_count, 'fold')} ({result.method}).",
        scores.interval_note(result.intervals_for),
        *scores.comparison_notes(compared),
    ]
    return Report.of(result, _sentence(result), tables, charts(result, ranked), notes)


def _sentence(result: CrossValidationResult) -> str:
    best = next((model for model in result.models if model.name == result.best), None)
    if best is None:
        return "No model could be scored; the warnings say why."
    name, target = shown(best.name, 60), shown(result.target, 60)
    score = (
        f"a held-out {result.ranked_by} of {wording.with_interval(best.scores[result.ranked_by])}"
    )
    if len(result.models) == 1:
        return f"The model {name} predicts {target} with {score}."
    return f"The model {name} predicts {target} best, with {score}{_rivals(result)}."


def _rivals(result: CrossValidationResult) -> str:
    scored = [each for each in result.against_best if each.difference.value is not None]
    close = [each.model for each in scored if each.verdict != "worse"]
    if not scored:
        return "; no other model could be scored"
    if not close:
        return ", and it clearly beats the rest"
    said = f", but these data cannot tell it from {wording.listing(close, 3)}"
    if result.simplest_within_one_se not in (None, result.best):
        simplest = shown(result.simplest_within_one_se, 60)
        said += f"; the simplest model within one standard error is {simplest}"
    return said


def _cells(result: CrossValidationResult, model: ValidatedModel) -> Cells:
    first = model.scores[result.ranked_by]
    others = {name: each for name, each in model.scores.items() if name != result.ranked_by}
    choices = {"best": result.best, "simplest within 1 SE": result.simplest_within_one_se}
    return {
        "Model": words(model.name),
        **scores.estimate_cells(first, result.ranked_by),
        "Training": number(first.train),
        **{name: wording.value(each) for name, each in others.items()},
        "AIC": number(model.aic, 10),
        "BIC": number(model.bic, 10),
        "p, no signal": wording.p_value(model.p_value),
        "Choice": words(next((why for why, name in choices.items() if name == model.name), "")),
    }
