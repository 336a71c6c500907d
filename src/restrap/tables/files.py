"""The files of one table, and what to call each."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from restrap.errors import FileError, TooLargeError

_MOST_FILES = 10_000
_EXTENSION = re.compile(r"(?<=[^/])(\.[A-Za-z]\w*)?(\.gz|\.zip)?$")

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    """The user's name for it, with slashes after any folders."""
    label: str = ""
    """The shortest name that tells it from the other files."""

    def size(self) -> int:
        try:
            with self.path.open("rb") as file:
                return file.seek(0, os.SEEK_END)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"The file {self.name!r} cannot be opened: {reason}.") from None


def check_count(files: int) -> None:
    if files > _MOST_FILES:
        raise TooLargeError(f"There are more than {_MOST_FILES:,} files, which is the limit.")


def files_at(paths: Paths) -> list[File]:
    """The files, named without the folders that they share."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not listed:
        raise FileError("The list of files is empty.")
    check_count(len(listed))
    absolute = [Path(os.path.normpath(Path(path).absolute())) for path in listed]
    if repeated := [path for path, times in Counter(absolute).items() if times > 1]:
        raise FileError(f"The file {repeated[0].name!r} is given twice.")
    names = _relative([path.as_posix() for path in absolute])
    return [File(Path(path), name) for path, name in zip(listed, names, strict=True)]


def labelled(files: Sequence[File]) -> list[File]:
    """Names that clash keep their folders, then their extensions, and at last get a number."""
    names = _relative([file.name for file in files])
    stems = [_EXTENSION.sub("", name, count=1) for name in names]
    forms = [[stem.rpartition("/")[2] for stem in stems], stems, names]
    counts = [Counter(form) for form in forms]
    labels: dict[str, File] = {}
    for file, *own in zip(files, *forms, strict=True):
        unique = (form for form, count in zip(own, counts, strict=True) if count[form] == 1)
        label = stem = next(unique, own[1]) or "table"
        number = 1
        while label in labels:
            label = f"{stem}_{(number := number + 1)}"
        labels[label] = replace(file, name=own[2], label=label)
    return list(labels.values())


def title_of(files: Sequence[File]) -> str:
    more = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
    return PurePosixPath(files[0].name).name + more


def _relative(names: list[str]) -> list[str]:
    parts = [PurePosixPath(name).parts for name in names]
    folders = zip(*(each[:-1] for each in parts), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, folders)))
    return ["/".join(each[shared:]) for each in parts]
