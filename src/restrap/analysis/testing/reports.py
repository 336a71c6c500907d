"""How a test reads."""

from restrap.analysis.testing.specs import HypothesisResult
from restrap.reports import plots
from restrap.reports.shapes import Cells, Report, ReportTable, words
from restrap.reports.vega import Heading
from restrap.reports.wording import counted, number, p_value

_AS_FAR = {"two_sided": "as extreme as", "less": "as small as", "greater": "as large as"}


def report_test(result: HypothesisResult, draw: str) -> Report:
    """`draw` is what the test calls one table made under the null hypothesis."""
    caption = f"The statistic in each {draw}, where there is no effect. The line is the real one."
    chart = plots.histogram(
        Heading("Null distribution", caption),
        result.histogram,
        ("Statistic", f"{draw.capitalize()}s"),
        mark=result.statistic,
    )
    draws = counted(result.resamples, draw)
    return Report.of(
        result,
        _sentence(result),
        [ReportTable.of("Test", [result], _cells)],
        {"null_distribution": chart},
        [f"Exact, over all {draws}." if result.exact else f"{draws}, drawn at random."],
    )


def _sentence(result: HypothesisResult) -> str:
    observed = "the one observed" if result.statistic is None else number(result.statistic)
    subject = f"a statistic {_AS_FAR[result.alternative]} {observed}"
    p = f"(p = {p_value(result.p_value)})"
    level = f"{100 * result.level:g}%"
    if abs(result.p_value - result.level) < 2 * result.monte_carlo_error:
        return (
            f"The evidence from {subject} is borderline {p}: it takes more resamples to tell "
            f"which side of the {level} level it lies on."
        )
    if not result.significant and (result.textbook_p_value or 1) <= result.level:
        return (
            f"Allowing for how these rows vary, chance could give {subject} {p}, so at the "
            f"{level} level they neither show an effect nor rule one out."
        )
    if result.significant:
        return (
            f"Chance alone would seldom give {subject} {p}, so the null hypothesis is rejected "
            f"at the {level} level."
        )
    return (
        f"Chance alone could give {subject} {p}, so at the {level} level these data neither show "
        "an effect nor rule one out."
    )


def _cells(result: HypothesisResult) -> Cells:
    raised = result.textbook_p_value not in (None, result.p_value)
    return {
        "Alternative": words(result.alternative),
        "Statistic": number(result.statistic),
        "p": p_value(result.p_value),
        **({"Textbook p": p_value(result.textbook_p_value)} if raised else {}),
        "p, less": p_value(result.p_less),
        "p, greater": p_value(result.p_greater),
        "Monte Carlo error": p_value(result.monte_carlo_error),
    }
