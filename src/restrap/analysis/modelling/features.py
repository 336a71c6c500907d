"""Chooses a table's features, without the columns that would give the target away.

Those are the columns made from the target or from the future, and those that only name or number
the rows, since tables are often sorted.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import zip_longest
from typing import TypeVar

import numpy as np
import polars as pl

from restrap.analysis.column_names import is_time_name, least_units, words_of
from restrap.analysis.modelling.leaks import foretelling, giving_away, is_recoding
from restrap.analysis.modelling.models import ModellingSpec, ModelSpec
from restrap.analysis.prepare import latest_reads
from restrap.analysis.resampling.design import refuse_frequency_table
from restrap.analysis.unit_columns import is_code, is_whole
from restrap.core.arrays import Floats
from restrap.core.models.problem import MAX_LEVELS, Shape
from restrap.errors import InputError
from restrap.records import Notice
from restrap.tables.columns import as_numbers
from restrap.tables.outline import STRAY_WORDS, Outline

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|idx|key|row)|.*[a-z](Id|ID)")
# What pandas, R and others call an index that they save, with the marks of a second saving.
_INDEX_NAME = re.compile(
    r"(?i)(unnamed[\W_]*0|__index_level_\d+__|__null_dask_index__|\.\.\.1"
    r"|\.?row[\W_]?(names?|num(ber)?|no|nr|id|index|idx)|)([._]\d+|_[xy])*"
)
# What an index may be called, but a measurement too.
_PLAIN_NAME = re.compile(
    r"(X|(?i:x\d|v\d|[cfh]\d|_c\d|\.\.\.|col|column|var|field|level_|unnamed|_duplicated))"
    r"[\W_]*\d*([._]\d+|_[xy])*"
)
_SERIAL_WORDS = frozenset(
    """no nr num number serial sno srno obs observation case record seq sequence line entry row
    index idx""".split()  # noqa: SIM905
)
# Measurements that may well go up one by one.
_STEP_WORDS = frozenset(
    """t age days weeks months years hour hours minute minutes seconds trend dose rank ranking size
    height weight length depth distance temp temperature count score points grade price
    amount percent""".split()  # noqa: SIM905
)
_FEW_VALUES = 20
_HEAD = 500

SpecT = TypeVar("SpecT", bound=ModellingSpec)


def features_of(spec: ModellingSpec, outline: Outline, roles: Sequence[str]) -> list[str] | None:
    """The features given, once checked, or else the default ones.

    Those are the columns with no other role (`roles` holds the fold, group and time columns) that
    neither identify rows nor give the target away. Without the rows at hand, that is None.
    Free text is among them only if one of the models may read it.
    """
    if outline.table is not None:
        refuse_frequency_table(outline.table, {spec.target, *(spec.features or ())}, None)
    if spec.features is not None:
        _check(spec, outline, spec.features, "features")
        return spec.features
    prose = any(each.reads_prose and not each.features for each in spec.models or ())
    left_out = unsafe_columns(spec, outline, roles, prose=prose)
    others = [name for name in outline.types if name not in {spec.target, *roles}]
    leaky = {name for name, (code, _) in left_out.items() if code == "leaky_column"}
    refuse_default_doubts(outline, [name for name in others if name not in leaky])
    chosen = [name for name in others if name not in left_out]
    if outline.table is not None:  # An `id` with few values is a feature after all.
        outline.refuse_doubts(_amounts(outline, chosen), field="features")
    if not chosen:
        reasons = "".join(f" {name!r} {why}." for name, (_, why) in list(left_out.items())[:5])
        raise InputError(
            f"no column is left to predict from.{reasons} Name some.", field="features"
        )
    return None if outline.table is None else chosen


def with_own_features(spec: SpecT, outline: Outline, *, by_default: bool = False) -> SpecT:
    """The spec with every model's columns among its `features`. A model with fewer lists its own.

    Nothing changes while a model awaits the default. `by_default` says that it has been filled in.
    """
    target, shared, models = spec.target, spec.features, spec.models or ()
    for place, model in enumerate(models):
        _check(spec, outline, model.features or [], f"models[{place}].features")
    if shared is None and not all(model.features for model in models):
        return spec
    shared = shared or []
    unsafe = cache(lambda: unsafe_columns(spec, outline, ()))
    known, prose = set(shared), any(each.reads_prose for each in models)

    def default(model: ModelSpec) -> list[str]:
        """The default features that it can read, plus any safe column that its code names."""
        unread = unsafe() if prose and not model.reads_prose else ()
        unwanted = {*model.unexpected_columns, *unread}
        kept = [name for name in shared if name not in unwanted] or shared
        if not (
            lacking := {*model.named_columns(outline)} & outline.types.keys() - {target, *kept}
        ):
            return kept
        lacking -= {name for name, (code, _) in unsafe().items() if code == "leaky_column"}
        wanted = {*kept, *lacking}
        return [name for name in outline.types if name in wanted]

    own = [model.features or (default(model) if by_default else shared) for model in models]
    for place, (model, names) in enumerate(zip(models, own, strict=True)):
        given = names if model.features or not by_default else _as_given(model, target, outline)
        _check_inputs(model, names, given, f"models[{place}]")
    more = dict.fromkeys(name for each in own for name in each if name not in known)
    features = [*shared, *more]
    told = [
        model if each == features else model.model_copy(update={"features": each})
        for model, each in zip(models, own, strict=True)
    ]
    return spec.model_copy(update={"features": features, "models": told})


def _as_given(model: ModelSpec, target: str, outline: Outline) -> list[str]:
    return [name for name in outline.types if name not in {target, *model.unexpected_columns}]


def _check_inputs(model: ModelSpec, names: list[str], given: list[str], field: str) -> None:
    """Refuses features that a user's own code would misread. `given` has those left out too."""
    pairs, last = enumerate(zip_longest(given, names)), model.last_position
    if moved := [it for at, (it, kept) in pairs if it != kept and at <= last]:
        raise InputError(
            f"{model.stem!r} picks columns by position, and {moved[0]!r} is not a default feature, "
            "so the rest would move. List the `features` in the order that it expects.",
            field=field,
        )
    if model.takes_one_text and names[1:]:
        raise InputError(
            f"{model.stem!r} starts with a text vectorizer, which reads one column, and there are "
            f"{len(names):,}. Name that column in its `features`.",
            field=field,
        )


def refuse_default_doubts(outline: Outline, names: Iterable[str]) -> None:
    """Refuses a default feature in doubt. As text it would pass for categories or an identifier."""
    features = (name for name in _amounts(outline, names) if not _ID_NAME.fullmatch(name[-100:]))
    outline.refuse_doubts(features, field="features", advice="Or list `features` without it.")


def _amounts(outline: Outline, names: Iterable[str]) -> list[str]:
    """Without the labels of units, such as a `family` numbered 135, 136 and 136A."""
    labels, table = set(filter(least_units, outline.in_doubt(STRAY_WORDS))), outline.table
    if table is not None:
        numbers = {name: as_numbers(table.get_column(name)) for name in labels}
        labels = {k for k, it in numbers.items() if is_code(it) and 2 * it.n_unique() <= len(it)}
    return [name for name in names if name not in labels]


def feature_notices(spec: ModellingSpec, outline: Outline, roles: list[str]) -> Iterator[Notice]:
    """Warns of the columns that the default left out, and of named features that look unsafe."""
    assert outline.table is not None
    features, models = spec.features or [], spec.models or ()
    left_out = unsafe_columns(spec, outline, roles)
    if any(each.reads_prose for each in models):
        unsafe = unsafe_columns(spec, outline, roles, prose=True)
        left_out = {
            name: why for name, why in left_out.items() if name in unsafe or name not in features
        }
    by_default = {*features, *left_out, spec.target, *roles} == set(outline.types)
    for name, (code, why) in left_out.items():
        if name in features:
            message = f"The feature {name!r} {why}, so the scores may be too good."
            yield Notice(code="suspect_feature", message=message)
        elif by_default:
            yield Notice(code=code, message=f"Column {name!r} {why}, so it is not a feature.")
    for name in foretelling(outline.table, features, spec.target) if by_default else ():
        if name not in left_out:
            message = (
                f"The feature {name!r} alone gives every row's target. If it was made from the "
                "target, the scores are too good: list `features` without it."
            )
            yield Notice(code="suspect_feature", message=message)
    lists = (each.features or features for each in models if each.encodes_levels)
    encoded = {name for each in lists for name in each}
    for name in filter(encoded.__contains__, features):
        column = outline.table.get_column(name)
        if column.dtype == pl.String and column.n_unique() > MAX_LEVELS:
            message = (
                f"Column {name!r} has many levels: all but the {MAX_LEVELS} commonest count as one."
            )
            yield Notice(code="levels_pooled", message=message)


def shape_of(outline: Outline, names: Sequence[str]) -> Shape:
    """The size of the encoded features. Without the rows at hand, the least that it could be."""
    texts = [name for name in names if outline.types[name] == "text"]
    numeric = [name for name in names if outline.types[name] != "text"]
    if outline.table is None:
        return Shape(outline.rows, len(names), len(numeric), len(texts))
    levels = [outline.table.get_column(name).n_unique() for name in texts]
    gaps = sum(outline.table.get_column(name).has_nulls() for name in numeric)
    indicators = gaps + sum(min(count, MAX_LEVELS + 1) for count in levels)
    pooled = max(levels, default=0) > MAX_LEVELS
    return Shape(outline.rows, len(names), len(numeric), indicators, gaps > 0, pooled)


def _check(spec: ModellingSpec, outline: Outline, features: list[str], field: str) -> None:
    if not features:
        return
    telling = giving_away(spec.prepare, spec.target, features)
    amounts = set(_amounts(outline, features))
    if len(set(features)) < len(features):
        raise InputError("a column is named twice.", field=field)
    for name in features:
        outline.require(name, field=field)
        outline.refuse_doubts([name] if name in amounts else [], field=field)
        if name == spec.target:
            raise InputError(f"{name!r} is the target, so it cannot be one.", field=field)
        if name in telling:
            raise InputError(
                f"{name!r} reads the very values that the target is made of, so any score would "
                "be too good. Leave it out, or use its `lag`.",
                field=field,
            )


def unsafe_columns(
    spec: ModellingSpec, outline: Outline, roles: Sequence[str], *, prose: bool = False
) -> dict[str, tuple[str, str]]:
    """The columns that are unsafe as features, each with a warning's code and the reason.

    Free text differs in every row, as an identifier does. With `prose`, it is not taken for one.
    """
    others = [name for name in outline.types if name != spec.target and name not in roles]
    naming = set() if outline.table is None else identifiers(outline.table, others)
    if prose and outline.table is not None:
        naming -= _free_texts([outline.table.get_column(name) for name in naming])
    (aim, *reads), found = latest_reads(spec.prepare, [spec.target, *others]), {}
    for name, own in zip(others, reads, strict=True):
        if any(step >= aim.get(source, np.inf) for source, step in own.items()):
            found[name] = ("leaky_column", "holds values that the target is made of")
        elif max(own.values(), default=0) > 0:
            found[name] = ("leaky_column", "looks ahead in time")
        elif outline.table is not None and is_recoding(outline.table, name, spec.target):
            found[name] = ("leaky_column", "is the target in another form")
        elif name in naming:
            found[name] = ("identifier_column", "looks like an identifier or a row number")
    return found


def identifiers(table: pl.DataFrame, names: Sequence[str]) -> set[str]:
    """Those of these columns that are identifiers, going by their names and their values.

    A counter with an ordinary name is spared if nothing else is left, or if it is the x of a y.
    """
    known, found, counters = set(table.columns), set(), set()
    for name in names:
        column = table.get_column(name)
        if _may_name_rows(column) or _INDEX_NAME.fullmatch(name[-100:]):
            column = column.alias("")
            if _is_named(name[-100:], column, known):
                found.add(name)
            elif _counts_rows(name, column):
                counters.add(name)
    if "y" in known:
        counters.discard("x")
    return found if len(found | counters) == len(names) else found | counters


def _is_named(name: str, column: pl.Series, known: Collection[str]) -> bool:
    """Whether the column's name, or its being text, makes it an identifier with these values."""
    rows = len(column)
    if column.dtype == pl.String:
        distinct = column.n_unique()
        named = _ID_NAME.fullmatch(name) or _INDEX_NAME.fullmatch(name)
        return distinct == rows or (distinct > _FEW_VALUES and (bool(named) or distinct > rows / 2))
    if not column.dtype.is_numeric():
        return False
    if _INDEX_NAME.fullmatch(name):
        return True
    # A reader gives these names to first columns that have none.
    blank = name in ("column_1", "column_2", "level_0") and not _has_siblings(name, known)
    if blank or _ID_NAME.fullmatch(name):
        distinct = column.n_unique()
        many = distinct == rows or distinct > _FEW_VALUES
        return is_whole(column) and (many or _is_index(column, shortest_run=5))
    if _PLAIN_NAME.fullmatch(name):
        if _has_siblings(name, known):
            return _starts_distinct(column) and _is_stacked(column)
        return _is_index(column)
    if least_units(name) or not _SERIAL_WORDS.isdisjoint(words_of(name)[-1:]):
        return rows > _FEW_VALUES and is_whole(column) and column.n_unique() == rows
    return False


def _free_texts(columns: Sequence[pl.Series]) -> set[str]:
    """The columns of several words each; or failing those, of single ones, such as links."""
    texts = [
        each
        for each in columns
        if each.dtype == pl.String
        and not any(it.fullmatch(each.name[-100:]) for it in (_ID_NAME, _INDEX_NAME))
    ]
    return {each.name for each in [*filter(_is_prose, texts)] or texts}


def _is_prose(column: pl.Series) -> bool:
    """Whether most values have several words."""
    texts = column.alias("").drop_nulls().head(_HEAD).to_list()
    return 2 * sum(len(text.split(maxsplit=1)) > 1 for text in texts) > len(texts)


def _may_name_rows(column: pl.Series) -> bool:
    """Whether its first value could be an identifier's. This keeps a wide table quick."""
    first = column[0] if len(column) else None
    return not isinstance(first, float) or first.is_integer()


def _has_siblings(name: str, known: Collection[str]) -> bool:
    """Whether the name is one of a family, such as V1, V2, V3, or X and Y."""
    stem = name.rstrip("0123456789")
    if stem == name:
        return name == "X" and "Y" in known
    kin = sum(f"{stem}{number}" in known for number in range(5))
    return kin >= min(3 if stem in ("column_", "level_", "X.") else 2, len(known))


def _is_index(column: pl.Series, shortest_run: int = _FEW_VALUES) -> bool:
    """Whether numbers may be an index: as it was made, or filtered, shuffled or stacked."""
    values = column.drop_nulls().cast(pl.Float64).to_numpy()
    if values.size < 5 or values.min() < 0 or not is_whole(column):
        return False
    steps = np.diff(values)
    if steps.all() and np.count_nonzero(steps < 0) < values.size / shortest_run:
        return True
    distinct = np.unique(values).size
    complete = values.max() <= distinct and distinct > values.size / 5
    return distinct > _FEW_VALUES and (distinct == values.size or bool(complete))


def _starts_distinct(column: pl.Series) -> bool:
    """Whether its first values all differ, which rules out most counts and codes quickly."""
    first = [each for each in column.slice(0, 16).to_list() if each is not None]
    return len(set(first)) == len(first)


def _head(column: pl.Series) -> Floats:
    return column.slice(0, _HEAD).to_numpy().astype(float).clip(-1e100, 1e100)


def _is_stacked(column: pl.Series) -> bool:
    """Whether numbers count up by one in long runs, as an index does after `concat`."""
    steps = np.diff(_head(column))
    return steps.size >= _FEW_VALUES and bool(np.mean(steps == 1) >= 0.95)


def _counts_rows(name: str, column: pl.Series) -> bool:
    """Whether whole numbers never tie, though they lie so close that measurements would.

    That holds for row numbers however they were sorted, shuffled or thinned.
    """
    if len(column) < _FEW_VALUES or not column.dtype.is_numeric() or not _starts_distinct(column):
        return False
    if not np.diff(np.sort(_head(column))).all() or column.count() < _FEW_VALUES:
        return False
    if is_time_name(name) or not _STEP_WORDS.isdisjoint(words_of(name)):
        return False
    values = np.sort(column.drop_nulls().cast(pl.Float64).to_numpy())
    if not is_whole(column) or values[0] < 0 or (steps := np.diff(values)).min() != 1:
        return False
    expected_ties = values.size**2 / (2 * steps.sum())
    return bool(expected_ties > 7 and not 1700 < values[0] < values[-1] < 2100)
