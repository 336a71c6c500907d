"""The files of one table, and what to call each."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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
    shortest = [
        next((form for form, n in zip(own, counts, strict=True) if n[form] == 1), own[1]) or "table"
        for own in zip(*forms, strict=True)
    ]
    return list(map(File, [file.path for file in files], names, distinct(shortest)))


def distinct(names: Sequence[str]) -> list[str]:
    """A second x becomes x_2, or x_3 if that is taken."""
    taken, uses, found = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name}_{uses[name]}" in taken:
            uses[name] += 1
        found.append(f"{name}_{uses[name]}" if uses[name] > 1 else name)
    return found


def title_of(files: Sequence[File]) -> str:
    more = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
    return PurePosixPath(files[0].name).name + more


def _relative(names: list[str]) -> list[str]:
    parts = [PurePosixPath(name).parts for name in names]
    shared = len(os.path.commonprefix([each[:-1] for each in parts]))  # noqa: RUF071
    return ["/".join(each[shared:]) for each in parts]
