"""Makes one table of several files' tables, by stacking them or by joining them on a key."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from restrap.errors import FileError, suggestion
from restrap.tables.context import Cells, ReadContext, shown
from restrap.tables.doubts import DATE_FORMAT, NUMBER_FORMAT, STRAY_WORDS, Doubt, doubt_in, marked
from restrap.tables.headers import column_names
from restrap.tables.inference import NINES, with_types
from restrap.tables.spellings import without
from restrap.tables.zones import SEVERAL, clock_and_utc, in_own_zone, zone_of

Columns = dict[str, pl.Series]
Tables = dict[str, Columns]
"""Each file's columns, by the file's label. The series themselves have no names."""

_MOST_VERSIONS = 30
_NUMBERS: list[pl.DataType] = [pl.Boolean(), pl.Int64(), pl.Float64()]


def agree_on_types(
    tables: Tables, as_written: Callable[[str, list[str]], Columns], context: ReadContext
) -> None:
    """Gives each column one type in all files. If none fits, it is text as the files spell it."""
    columns, key = _by_column(tables), context.options.join
    wholes = {name: _in_one_type(list(parts.values())) for name, parts in columns.items()}
    again = {
        name
        for name in key or columns
        if len(columns.get(name, ())) > 1 and _needs_text(name, wholes[name], context)
    }
    wanted = {label: sorted(again.intersection(table)) for label, table in tables.items()}
    written = _by_column({at: as_written(at, names) for at, names in wanted.items() if names})
    for name, parts in columns.items():
        whole = wholes[name]
        if name in again and whole is None:
            whole = _in_doubt(name, parts, written[name])
        elif name in again and whole is not None:
            whole = _read_as_one(name, whole, written[name], context)
        for label, part in parts.items():
            if whole is not None:
                tables[label][name], whole = whole[: len(part)], whole[len(part) :]


def _needs_text(name: str, whole: pl.Series | None, context: ReadContext) -> bool:
    """Whether the files' types clash, or their values may read otherwise side by side."""
    if whole is None or name in context.rewritten:
        return True
    if context.format != "text" or not whole.dtype.is_numeric():
        return False
    values = whole.unique().cast(pl.Float64)
    may_be_versions = len(values) <= _MOST_VERSIONS and ((values % 1).round(9) == 0.1).any()
    return may_be_versions or values.is_in(NINES).any()


def _read_as_one(name: str, whole: pl.Series, written: Columns, context: ReadContext) -> pl.Series:
    """Numbers keep each file's decimal mark, unless together they are in doubt."""
    cells = Cells({name: pl.concat(written.values())}, pl.int_range(1, len(whole) + 1, eager=True))
    options = context.options.model_copy(update={"decimal": "."})  # Each file has settled its own.
    own = replace(context, options=options, format="sheet", warnings=[])
    together = with_types(cells, own).to_series().alias("")
    return (
        together
        if doubt_in(together.dtype) or whole.dtype == together.dtype == pl.String
        else whole
    )


def _in_one_type(parts: list[pl.Series]) -> pl.Series | None:
    """The parts end to end, if one type holds them all."""
    types = list(dict.fromkeys(part.dtype for part in parts if part.count())) or [pl.Float64()]
    if set(types) <= set(_NUMBERS):
        types = [max(types, key=_NUMBERS.index)]
    if len(types) == 1:
        is_exact = types != [pl.Float64] or all(
            (part.cast(pl.Float64).abs() < 2**53).all() for part in parts if part.dtype == pl.Int64
        )
        return pl.concat([part.cast(types[0]) for part in parts]) if is_exact else None
    if not all(dtype.is_temporal() for dtype in types):
        return None
    clock, utc = map(pl.concat, zip(*map(clock_and_utc, parts), strict=True))
    zones = [zone for dtype in types if (zone := zone_of(dtype))]
    whole = in_own_zone(clock, utc, *zones[:1])
    if whole.count() < clock.count():
        return None
    return whole.dt.convert_time_zone(SEVERAL) if SEVERAL in zones else whole


def _in_doubt(name: str, parts: Columns, written: Columns) -> pl.Series:
    written = {
        label: part if part.dtype == pl.String else without(written[label], part.is_null())
        for label, part in parts.items()
    }
    doubts = {label: doubt for label, part in parts.items() if (doubt := doubt_in(part.dtype))}
    codes = {doubt.code for doubt in doubts.values()}
    for label, part in parts.items():
        plain = written[label].cast(pl.Float64, strict=False)
        if part.dtype.is_temporal():
            codes.add(DATE_FORMAT)
        elif part.dtype.is_numeric() and not plain.equals(part.cast(pl.Float64)):
            codes.add(NUMBER_FORMAT)
    code = next((code for code in (DATE_FORMAT, NUMBER_FORMAT) if code in codes), STRAY_WORDS)
    examples = {
        part.dtype: f"{shown(written[label].drop_nulls()[0])} in {label}"
        for label, part in parts.items()
        if part.count()
    }
    message = next(
        (f"{label}: {doubt.message}" for label, doubt in doubts.items()),
        f"The files disagree on the type of column {shown(name)}: it holds "
        f"{' and '.join(examples.values())}. Correct one, or set the option `missing` or `text`.",
    )
    return marked(pl.concat(written.values()), Doubt.of(code, message))


def stacked(tables: Tables, context: ReadContext) -> pl.DataFrame:
    columns = _by_column(tables)
    heights = {label: len(next(iter(table.values()))) for label, table in tables.items()}
    context.check_shape(sum(heights.values()), len(columns) + 1)
    for label, table in tables.items():
        if all(len(columns[name]) == 1 for name in table):
            raise FileError(f"{label} shares no column name with the other files. Name them alike.")
    if context.format == "log":
        _warn_of_repeated_runs(tables, context)
    elif partial := [name for name, parts in columns.items() if len(parts) < len(tables)]:
        listed = ", ".join(map(shown, partial[:5])) + ", …" * (len(partial) > 5)
        context.warn("columns_differ", f"Some files lack {listed}. Their rows are missing there.")
    file, *names = column_names(["file", *columns], context)
    whole = []
    for name, parts in zip(names, columns.values(), strict=True):
        empty = next(iter(parts.values())).clear
        filled = [parts[label] if label in parts else empty(n) for label, n in heights.items()]
        whole.append(pl.concat(filled, rechunk=True).alias(name))
    labels = [pl.repeat(label, rows, eager=True) for label, rows in heights.items()]
    return pl.DataFrame([*whole, pl.concat(labels, rechunk=True).alias(file)])


def joined(tables: Tables, context: ReadContext) -> pl.DataFrame:
    """Rows come in the order in which their keys first appear."""
    key = context.options.join
    keys = {label: _keys(label, table, key) for label, table in tables.items()}
    every = pl.concat(keys.values()).unique(maintain_order=True)
    columns = _by_column(tables)
    context.check_shape(every.height, sum(map(len, tables.values())) - len(key) * (len(tables) - 1))
    rows = {
        label: every.join(own.with_row_index(), own.columns, "left", maintain_order="left")["index"]
        for label, own in keys.items()
    }
    shared = sum(places.is_not_null().cast(pl.Int32) for places in rows.values()) > 1
    for label, places in rows.items():
        if len(tables) > 1 and not (places.is_not_null() & shared).any():
            raise FileError(f"{label} shares no key with the other files.", field="join")
        if lacking := places.null_count():
            message = f"{label} lacks {lacking:,} of the {every.height:,} keys."
            context.warn("keys_differ", f"{message} Its values are missing there.")
    whole = []
    for name, parts in columns.items():
        aligned = {label: part.gather(rows[label]) for label, part in parts.items()}
        once = _agreed(aligned, rows)
        if once is not None:
            whole.append((name, once))
        else:
            whole += [(f"{label}.{name}", part) for label, part in aligned.items()]
    names = column_names([name for name, _ in whole], context)
    return pl.DataFrame([part.alias(name) for name, (_, part) in zip(names, whole, strict=True)])


def _agreed(aligned: Columns, rows: Columns) -> pl.Series | None:
    """The one column that the files hold, if they agree on every key that they share."""
    once, *others = aligned.values()
    if any(part.dtype != once.dtype for part in others):
        return None
    for part in others:
        once = once.zip_with(once.is_not_null(), part)
    agree = ((part.eq_missing(once) | rows[at].is_null()).all() for at, part in aligned.items())
    return once if all(agree) else None


def _keys(label: str, table: Columns, key: Sequence[str]) -> pl.DataFrame:
    for name in key:
        if name not in table:
            hint = suggestion(name, table)
            raise FileError(f"{label} has no column {shown(name)}. {hint}", field="join")
        if table[name].has_nulls():
            raise FileError(f"{label} has a row with no {shown(name)}. Fill it in.", field="join")
    keys = pl.DataFrame({str(place): table[name] for place, name in enumerate(key)})
    if (repeated := keys.is_duplicated()).any():
        values = shown(", ".join(map(str, keys.row(repeated.arg_true()[0]))))
        advice = "Add the column that tells those rows apart."
        raise FileError(f"{label} has the key {values} more than once. {advice}", field="join")
    return keys


def _warn_of_repeated_runs(tables: Tables, context: ReadContext) -> None:
    """Two logs of one model on one task may be meant as two models."""
    runs = (set(zip(each["model"], each["task"], strict=True)) for each in tables.values())
    for (model, task), logs in Counter(run for each in runs for run in sorted(each)).items():
        if logs > 1:
            context.warn(
                "repeated_runs",
                f"{logs} files hold {shown(model)} on {shown(task)}, and count as repeated "
                "samples of one model. To compare them, take the column 'file' as the model.",
            )


def _by_column(tables: Tables) -> dict[str, Columns]:
    columns: dict[str, Columns] = defaultdict(dict)
    for label, table in tables.items():
        for name, column in table.items():
            columns[name][label] = column
    return columns
