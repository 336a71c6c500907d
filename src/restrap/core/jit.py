"""Compiled functions, cached on disk.

A `kernel` is called from Python and has a fixed signature, read from its annotations, so a
worker can load them all before its first job. A `helper` is called from kernels and other helpers.
"""

import inspect
import os
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from importlib import import_module
from itertools import product
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Generic, ParamSpec, TypeVar, cast, get_args

import numba
import numpy as np
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

from restrap.core.arrays import Layout

P = ParamSpec("P")
R = TypeVar("R")

# Reordering lets sums vectorise. The other fast-math flags would assume away NaN and infinity.
_REORDER = {"reassoc", "contract"}
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean, np.uint64: numba.uint64}
_KERNELS: list["Kernel[..., Any]"] = []


class Kernel(Generic[P, R]):
    def __init__(self, function: Callable[P, R], *, reorder: bool = False) -> None:
        self._function = function
        self._reorder = reorder
        update_wrapper(self, function)
        _KERNELS.append(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.compiled(*args, **kwargs)

    @cached_property
    def compiled(self) -> Callable[P, R]:
        parameters = inspect.signature(self._function, eval_str=True).parameters.values()
        dispatcher = _dispatcher(self._function, reorder=self._reorder)
        for signature in product(*(_numba_types(each.annotation) for each in parameters)):
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        return cast(Callable[P, R], dispatcher)


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    return Kernel(function)


def summing_kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """A kernel whose sums may be added up in any order."""
    return Kernel(function, reorder=True)


def helper(function: Callable[P, R]) -> Callable[P, R]:
    return cast(Callable[P, R], _dispatcher(function, reorder=False))


def summing_helper(function: Callable[P, R]) -> Callable[P, R]:
    """A helper whose sums may be added up in any order."""
    return cast(Callable[P, R], _dispatcher(function, reorder=True))


def inner_helper(function: Callable[P, R]) -> Callable[P, R]:
    """A helper for inner loops. It is inlined and counts no references, so it cannot allocate."""
    return cast(Callable[P, R], _dispatcher(function, reorder=False, inner=True))


def summing_inner_helper(function: Callable[P, R]) -> Callable[P, R]:
    """An inner helper whose sums may be added up in any order."""
    return cast(Callable[P, R], _dispatcher(function, reorder=True, inner=True))


def load_kernels() -> None:
    """Compile every kernel, or load it from disk. Nothing is run, so it is safe before a fork."""
    core = import_module("restrap.core")
    for module in pkgutil.walk_packages(core.__path__, "restrap.core."):
        import_module(module.name)
    for each in _KERNELS:
        _ = each.compiled


def _dispatcher(function: Callable[..., object], *, reorder: bool, inner: bool = False) -> Any:
    options = {"fastmath": _REORDER if reorder else False, "forceinline": inner, "_nrt": not inner}
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = _cache_of(function)
    return dispatcher


class _Cache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without first importing the whole compiler, as numba's own cache does.

    That takes longer than a small job. The code needs only the runtime that counts references.
    """

    def load_overload(self, sig: object, target_context: object) -> object:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _cache_of(function: Callable[..., object]) -> object:
    """numba caches beside the source, or else at home. With neither, it gets a temporary folder."""
    for _ in range(2):
        try:
            return _Cache(function)
        except RuntimeError:
            numba.config.CACHE_DIR = _private_folder()
    return NullCache()


def _private_folder() -> str:
    """Empty, unless only this user can write there: what is cached is run as code."""
    with suppress(OSError):
        folder = Path(gettempdir(), f"restrap-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            return str(folder)
    return ""


def _numba_types(annotation: Any) -> list[object]:
    if annotation in _SCALARS:
        return [_SCALARS[annotation]]
    layout: Layout = get_args(annotation)[1]
    elements = (numba.from_dtype(np.dtype(name)) for name in layout.dtype.split("|"))
    return [numba.types.Array(each, layout.ndim, "C", not layout.writable) for each in elements]
