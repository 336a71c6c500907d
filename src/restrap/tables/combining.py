"""Makes one table of files' cells, by stacking them or by joining them on a key."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from restrap.errors import FileError, suggestion
from restrap.tables.context import Cells, ReadContext, shown
from restrap.tables.inference import typed
from restrap.tables.outline import doubt_in, marked
from restrap.tables.sources import in_one_type
from restrap.tables.spellings import without


def by_column(files: Sequence[Cells]) -> dict[str, list[Cells]]:
    """The files that have each column."""
    holders: dict[str, list[Cells]] = {}
    for file in files:
        for name in file.columns:
            holders.setdefault(name, []).append(file)
    return holders


def stacked(files: Sequence[Cells], context: ReadContext) -> pl.DataFrame:
    """Each column is typed as a whole, as if one file held all the rows."""
    holders = by_column(files)
    if len(files) == 1:
        return pl.DataFrame([typed(name, files).alias(name) for name in holders])
    context.check_shape(sum(len(file.lines) for file in files), len(holders) + 1)
    for file in files:
        if all(len(holders[name]) == 1 for name in file.columns):
            raise FileError(f"{_label(file)} shares no column with the others. Name them alike.")
    columns = [_spread(typed(name, own), name, files) for name, own in holders.items()]
    labels = pl.concat([pl.repeat(_label(file), len(file.lines), eager=True) for file in files])
    label, *names = context.column_names(["file", *holders])
    table = pl.DataFrame(dict(zip([*names, label], [*columns, labels], strict=True))).rechunk()
    if all(file.context.format == "log" for file in files):
        _warn_of_repeated_runs(table, context)
    elif partial := [name for name, own in holders.items() if len(own) < len(files)]:
        listed = ", ".join(map(shown, partial[:5])) + ", …" * (len(partial) > 5)
        context.warn("columns_differ", f"Some files lack {listed}. Their rows are missing there.")
    return table


def _spread(values: pl.Series, name: str, files: Sequence[Cells]) -> pl.Series:
    """With missing values for the files that lack the column."""
    has = np.repeat([name in file.columns for file in files], [len(file.lines) for file in files])
    return values.gather(without(pl.Series(has.cumsum() - 1), pl.Series(~has)))


def _warn_of_repeated_runs(table: pl.DataFrame, context: ReadContext) -> None:
    """Two logs of one model on one task may be meant as two models."""
    runs = table.select("model", "task", "file").unique(maintain_order=True).drop("file")
    advice = "as repeated samples of one model. To compare them, take 'file' as the model."
    for (model, task), logs in Counter(runs.rows()).items():
        if logs > 1:
            found = f"{logs} files hold {shown(model)} on {shown(task)}"
            context.warn("repeated_runs", f"{found}, and count {advice}")


def joined(files: Sequence[Cells], context: ReadContext) -> pl.DataFrame:
    """Rows come in the order in which their keys first appear."""
    key, keys = context.options.join, _keys(files, context.options.join)
    every = pl.concat(keys.values()).unique(maintain_order=True)
    width = sum(len(file.columns) - len(key) for file in files) + len(key)
    context.check_shape(every.height, width)
    rows = {
        file: every.join(own.with_row_index(), own.columns, "left", maintain_order="left")["index"]
        for file, own in keys.items()
    }
    shared = sum(places.is_not_null().cast(pl.Int32) for places in rows.values()) > 1
    for file, places in rows.items():
        if len(files) > 1 and not (places.is_not_null() & shared).any():
            raise FileError(f"{_label(file)} shares no key with the other files.", field="join")
        if lacking := places.null_count():
            message = f"{_label(file)} lacks {lacking:,} of the {every.height:,} keys."
            context.warn("keys_differ", f"{message} Its values are missing there.")
    whole = []
    for name, own in by_column(files).items():
        parts = {file: typed(name, [file]).gather(rows[file]) for file in own if name not in key}
        if (once := _agreed(parts, rows) if parts else every[:, key.index(name)]) is not None:
            whole.append((name, once))
        else:
            whole += [(f"{_label(file)}.{name}", part) for file, part in parts.items()]
    names = context.column_names([name for name, _ in whole])
    return pl.DataFrame([part.alias(name) for name, (_, part) in zip(names, whole, strict=True)])


def _agreed(parts: dict[Cells, pl.Series], rows: dict[Cells, pl.Series]) -> pl.Series | None:
    """The one column that the files hold, if they agree on every key that they share."""
    # Two columns in doubt may hold the same labels, though each gives its own reason.
    doubt = next(filter(None, (doubt_in(part.dtype) for part in parts.values())), None)
    bare = [part.cast(pl.String) if doubt_in(part.dtype) else part for part in parts.values()]
    if (own := in_one_type(bare)) is None:
        return None
    once = pl.select(pl.coalesce(own)).to_series().alias("")
    pairs = zip(parts, own, strict=True)
    if not all((part.eq_missing(once) | rows[file].is_null()).all() for file, part in pairs):
        return None
    return marked(once, doubt) if doubt else once


def _keys(files: Sequence[Cells], key: Sequence[str]) -> dict[Cells, pl.DataFrame]:
    """Each file's key columns. They are typed together, so that they match."""
    for file in files:
        for name in set(key).difference(file.columns):
            hint = suggestion(name, file.columns)
            raise FileError(f"{_label(file)} has no column {shown(name)}. {hint}", field="join")
    keys, rest = {}, pl.DataFrame({str(n): typed(name, files) for n, name in enumerate(key)})
    for file in files:
        keys[file], rest = rest[: len(file.lines)], rest[len(file.lines) :]
        for name in (name for name, own in zip(key, keys[file], strict=True) if own.has_nulls()):
            raise FileError(f"{_label(file)} has a row with no {shown(name)}.", field="join")
        for row in keys[file].is_duplicated().arg_true()[:1]:
            fault = f"has the key {shown(', '.join(map(str, keys[file].row(row))))} more than once."
            advice = "Add the column that tells those rows apart."
            raise FileError(f"{_label(file)} {fault} {advice}", field="join")
    return keys


def _label(file: Cells) -> str:
    return file.context.file.label
