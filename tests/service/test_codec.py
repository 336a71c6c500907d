"""Chunks and parts come back as they went, and stored bytes run nothing."""

import io
import pickle
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import restrap
from restrap.analysis.chunks import one_thread
from restrap.jobs.codec import decode, encode
from restrap.kinds import catalog
from restrap.records import Notice
from restrap.tables.outline import Outline
from restrap.tables.sources import as_table

PLAIN = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(st.recursive(PLAIN, lambda x: st.lists(x) | st.tuples(x) | st.dictionaries(PLAIN, x)))
def test_builtins(value):
    assert decode(encode(value)) == value


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_arrays_keep_their_bytes_and_layout(array):
    for sent in (array, array.T):
        back = decode(encode(sent))
        assert (back.dtype, back.shape, back.tobytes()) == (sent.dtype, sent.shape, sent.tobytes())
        assert np.isfortran(back) == np.isfortran(sent)
        assert back.flags.writeable


@pytest.mark.parametrize(
    "value",
    [
        range(2, 9, 3),
        slice(1, None),
        np.float64(0.1),
        np.uint64(2**63),
        date(2024, 3, 4),
        datetime(2024, 3, 4, 5),
        Notice(code="a", message="b"),
        Outline({"x": "number"}, 3),
    ],
    ids=repr,
)
def test_other_values_keep_their_type(value):
    back = decode(encode(value))
    assert (type(back), back) == (type(value), value)


def test_an_array_of_objects():
    assert decode(encode(np.array([["a", None]], object))).tolist() == [["a", None]]


@pytest.mark.parametrize("kind", catalog.KINDS)
def test_every_kind_can_run_each_call_in_another_process(kind):
    spec = catalog.parse_spec(catalog.KINDS[kind].example())

    def afresh():
        return catalog.start(spec, Outline.of(as_table(spec.data)))

    parts = []
    with one_thread():
        while chunks := afresh().plan(parts):
            parts += [decode(encode(afresh().run(decode(encode(chunk))))) for chunk in chunks]
        assert afresh().merge(parts).result == restrap.run(spec)


def test_a_foreign_object_is_refused_when_it_is_sent():
    with pytest.raises(TypeError, match="may not hold"):
        encode([Path()])


def test_an_ordinary_pickle_calls_nothing(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    with pytest.raises(pickle.UnpicklingError):
        decode(pickle.dumps(Touch()))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "tagged",
    [
        ("record", "pathlib", "Path", {}),
        ("record", "restrap.kinds.catalog", "import_module", {}),
        ("record", "restrap.kinds.catalog", "parse_spec", {}),
        ("array", b"\0" * 8, "O", (1,), "C"),
    ],
)
def test_a_tag_builds_only_records_and_plain_arrays(tagged):
    stream = io.BytesIO()

    class Tagger(pickle.Pickler):
        def persistent_id(self, value):
            return tagged if value is ... else None

    Tagger(stream).dump(...)
    with pytest.raises((pickle.UnpicklingError, TypeError, ValueError)):
        decode(stream.getvalue())
