"""Reads what a column's name suggests: a time, a category, a loss, or units such as customers."""

import re
from collections.abc import Sequence
from functools import lru_cache

from restrap.core.aggregates import METRICS

# Things that are measured more than once.
_INDIVIDUALS = frozenset(
    """subject subj sub patient pat participant respondent person individual indiv customer cust
    client user member account employee student pupil child mother player speaker listener reader
    donor animal chick rat mouse dog cow pig sheep horse bird tree plant question prompt problem
    item rater annotator judge worker cluster query driver voter reviewer grader labeler labeller
    evaluator assessor""".split()  # noqa: SIM905
)
# Things that hold several rows, but that are ordinary categories when there are only a few.
_COLLECTIVES = frozenset(
    """household hh family litter nest brood herd school classroom teacher hospital clinic doctor
    physician firm company ticker symbol store shop site center centre plot batch session device
    sensor machine station document doc conversation task case pair series unit author
    video image passage article cage tank pen flock colony farm village lab""".split()  # noqa: SIM905
)
_CATEGORIES = frozenset(
    """region species diet category cat type class status gender sex race treatment trt
    level grade segment channel color colour label model method source
    education age""".split()  # noqa: SIM905
)
_PLACES = frozenset({"country", "state", "province", "region", "county", "district", "city"})
# Besides the names of metrics.
_LOSS_WORDS = frozenset(
    """loss losses logloss error errors err rmsle msle nrmse medae rmsse smape mdape mase wql crps
    nll bce xent crossentropy kl kld divergence deviance aic bic perplexity ppl bpb wer cer ece eer
    fpr fnr fid lpips misclassification hallucination hallucinations hallucinated mistakes wrong
    wmape ape rmspe rmsd qlike nlpd incorrect failed failure failures latency runtime ttft
    cost regret rank misclassified bpc epe mpjpe chamfer absrel""".split()  # noqa: SIM905
)
_LONG_LOSSES = re.compile(
    r"(?i)cross[\W_]?entropy|bits[\W_]per[\W_](byte|char(acter)?|dim)|abs[\W_]rel\b"
)
# These are losses more often than not, but may be a task's name or a thing achieved.
_LIKELY_LOSSES = frozenset(
    """toxicity distance entropy time duration elapsed seconds ms residual diff mad rps
    hd hamming ter der ade fde wis""".split()  # noqa: SIM905
)
# These may follow the name of a loss, and leave it one.
_QUALIFIERS = frozenset(
    """rate count mean avg median p pct percent ms us s sec secs seconds usd eur val valid
    validation test train eval cv model""".split()  # noqa: SIM905
)
# These may go before it and turn it round, as in `neg_log_loss` or `reward_per_cost`.
_REVERSING = frozenset(
    """neg negative no non not without minus inv inverse recip reciprocal percentile per over win
    profit gain""".split()  # noqa: SIM905
)
# After these, a loss may only be what a gain is about, as in `tpr_at_fpr` or `time_to_failure`.
_GOVERNING = frozenset({"at", "to", "between", "explained", "acc", "auc", "f", "tpr", "spearman"})
_RUN = re.compile(r"(?i)((random|train(ing)?)[ _]?)?(seed|run)([ _]?(id|idx|index|no|number))?")
_ID_WORDS = frozenset({"id", "uuid", "guid", "identifier"})
_LABEL_WORDS = _ID_WORDS | {"no", "nr", "num", "number", "code", "key", "name", "idx", "index"}
YEAR_WORDS = frozenset({"year", "yr", "fy", "fyear", "jahr", "annee", "année", "ano", "año"})
_TIME_WORDS = YEAR_WORDS | {
    *("date", "datetime", "timestamp", "ts", "time", "period", "season", "quarter", "qtr"),
    *("month", "yearmon", "yearmonth", "ym", "yyyymm", "yyyymmdd", "week", "day", "datum"),
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")

LEAST_INDIVIDUALS, LEAST_COLLECTIVES, LEAST_UNNAMED = 5, 10, 20
"""The fewest values at which a column holds units, by what its name says."""


def words_of(name: str) -> tuple[str, ...]:
    """The words of a column's name, however they are joined."""
    return _words(name[-100:])


@lru_cache(maxsize=20_000)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def is_time_name(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(words_of(name))


def is_counter_name(name: str) -> bool:
    """Whether a column of this name may count steps of time."""
    return name in ("t", "T") or is_time_name(name)


def least_units(name: str) -> int:
    """The fewest values at which a column of this name holds units; 0 if it suggests none."""
    *stem, last = words_of(name) or ("",)
    if last not in _LABEL_WORDS:
        # Such as `userid`, but not `fluid`.
        joined = last.removesuffix("id").removesuffix("no")
        if stem[:1] == ["id"]:
            stem, last = [last], "id"
        elif stem or name[-1:].isdigit():
            return 0
        else:
            stem, last = [joined if joined in _INDIVIDUALS | _COLLECTIVES else last], ""
    noun = stem[-1] if stem else ""
    if noun in _INDIVIDUALS or (not noun and last in _ID_WORDS):
        return LEAST_INDIVIDUALS
    if noun in ("group", "grp"):
        return LEAST_UNNAMED
    labelled = noun in _COLLECTIVES or (last in _ID_WORDS and noun not in _CATEGORIES)
    return LEAST_COLLECTIVES if labelled else 0


def is_run_name(name: str) -> bool:
    """Whether a column of this name tells apart the runs of one method, as `seed` does."""
    return bool(_RUN.fullmatch(name))


def are_loss_names(names: Sequence[str]) -> bool | None:
    """Whether the words that these names share are those of a loss. None if they may be.

    >>> [are_loss_names([it]) for it in ("val_loss", "cost_per_query", "neg_mse", "error_handling")]
    [True, True, False, None]
    """
    first, *others = (words_of(_LONG_LOSSES.sub("loss", it)) for it in names)
    words = [it for it in first if all(it in each for each in others)]
    sure = [at for at, word in enumerate(words) if _is_loss_word(word)]
    places = sure or [at for at, word in enumerate(words) if word in _LIKELY_LOSSES]
    if not places or re.search(r"^1 ?-|@", names[0]):
        return False
    before, word = words[: places[-1]], words[places[-1]]
    if not _REVERSING.isdisjoint(before):
        return False
    after = [each for each in words[places[-1] + 1 :] if each not in _QUALIFIERS]
    is_plain = after[:1] in ([], ["per"]) or (after == ["score"] and word in METRICS)
    if not sure:
        return None if is_plain else False
    if names[1:] and words == ["rank"]:  # Such as the models `rank_net` and `rank_svm`.
        return None
    is_subject = any(it in _GOVERNING or (it in METRICS and not _is_loss_word(it)) for it in before)
    return (is_plain and not is_subject) or None


def _is_loss_word(word: str) -> bool:
    return not METRICS[word].higher_is_better if word in METRICS else word in _LOSS_WORDS


def may_name_units(name: str) -> bool:
    return _CATEGORIES.isdisjoint(words_of(name)[-1:]) and not is_time_name(name)


def names_place_or_unit(name: str) -> bool:
    return bool(least_units(name)) or not _PLACES.isdisjoint(words_of(name))


def is_label_name(name: str) -> bool:
    """Whether the name has a word such as `id` or `code`."""
    return not _LABEL_WORDS.isdisjoint(words_of(name))
