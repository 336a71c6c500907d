import pytest

import restrap
from restrap.errors import FileError, InputError
from restrap.tables.options import ReadOptions, TableLimits
from restrap.tables.reading import read_table


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads text or bytes from a file whose name says nothing, as an upload's does."""
    path = tmp_path_factory.mktemp("uploads") / "upload [1]*"

    def read(content, limits=None, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), TableLimits(**limits or {}))

    return read


@pytest.fixture
def saved(tmp_path):
    """Writes files by name, and gives their paths."""

    def saved(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [tmp_path / name for name in files]

    return saved


@pytest.fixture(scope="session")
def columns(read):
    return lambda content, **options: read(content, **options).table.to_dict(as_series=False)


@pytest.fixture(scope="session")
def codes(read):
    return lambda content, **options: [w.code for w in read(content, **options).warnings]


@pytest.fixture(scope="session")
def refusal(read):
    def refusal(content, **options):
        with pytest.raises(FileError) as caught:
            read(content, **options)
        return caught.value.detail

    return refusal


@pytest.fixture(scope="session")
def doubt(read):
    """Why a job that needs a column as numbers is refused, though the file is read."""

    def doubt(content, column="x"):
        table = read(content).table
        with pytest.raises(InputError) as caught:
            restrap.run({"kind": "jackknife", "statistics": [f"mean({column})"]}, table)
        return caught.value.detail

    return doubt
