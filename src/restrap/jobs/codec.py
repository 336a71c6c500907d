"""Turns chunks and parts into bytes and back, such that stored bytes can never run code.

This is pickle with every lookup of a global refused. Whatever is not a plain builtin travels as
a tagged tuple of plain builtins, and is rebuilt here without calling any constructor of ours.
"""

import dataclasses
import io
import pickle
import sys
from collections.abc import Callable
from datetime import date, datetime
from typing import Any, NoReturn

import numpy as np
from pydantic import BaseModel

_PLAIN = {type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset}
_PACKAGES = tuple(
    f"restrap.{name}" for name in ("analysis.", "core.", "formula.", "kinds.", "records", "tables.")
)


def encode(value: object) -> bytes:
    """
    >>> decode(encode({"rows": range(3), "sums": np.ones(2)}))
    {'rows': range(0, 3), 'sums': array([1., 1.])}
    """
    stream = io.BytesIO()
    _Encoder(stream, protocol=5).dump(value)
    return stream.getvalue()


def decode(encoded: bytes) -> object:
    return _Decoder(io.BytesIO(encoded)).load()


class _Encoder(pickle.Pickler):
    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        return None if type(value) in _PLAIN else _taken_apart(value)


class _Decoder(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name} may not be loaded")

    def persistent_load(self, tagged: Any) -> object:
        tag, *pieces = tagged
        return _BUILDERS[tag](*pieces)


def _taken_apart(value: Any) -> tuple[Any, ...]:
    match value:
        case np.ndarray() if value.dtype == object:
            return "objects", value.ravel().tolist(), value.shape
        case np.ndarray() if value.dtype.names is None:
            order: Any = "F" if np.isfortran(value) else "C"
            return "array", value.tobytes(order), value.dtype.str, value.shape, order
        case np.generic():
            return "scalar", np.asarray(value)
        case range() | slice():
            return type(value).__name__, value.start, value.stop, value.step
        case date():
            return type(value).__name__, value.isoformat()
    kind = type(value)
    if not kind.__module__.startswith(_PACKAGES):
        raise TypeError(f"A chunk or a part may not hold a {kind.__module__}.{kind.__name__}.")
    fields = {name: getattr(value, name) for name in _field_names(kind)}
    return "record", kind.__module__, kind.__name__, fields


def _field_names(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind.model_fields if issubclass(kind, BaseModel) else kind._fields)


def _record(module: str, name: str, fields: dict[str, Any]) -> object:
    kind = vars(sys.modules[module])[name]
    if not kind.__module__.startswith(_PACKAGES) or list(fields) != _field_names(kind):
        raise pickle.UnpicklingError(f"{module}.{name} may not be loaded")
    if issubclass(kind, BaseModel):
        return kind.model_construct(**fields)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, fields.values())
    record = object.__new__(kind)
    for field, value in fields.items():
        object.__setattr__(record, field, value)
    return record


def _array(content: bytes, dtype: str, shape: tuple[int, ...], order: Any) -> object:
    return np.frombuffer(content, dtype).reshape(shape, order=order).copy(order)


_BUILDERS: dict[str, Callable[..., object]] = {
    "array": _array,
    "objects": lambda items, shape: np.fromiter(items, object).reshape(shape),
    "scalar": lambda array: array[()],
    "range": range,
    "slice": slice,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "record": _record,
}
