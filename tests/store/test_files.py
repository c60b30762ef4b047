import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from hpcnqs import InputError
from hpcnqs.errors import DamagedFileError
from hpcnqs.store import files

leaves = st.one_of(
    st.none(),
    st.integers(),
    st.floats(),
    st.text(),
    st.lists(st.text(), max_size=3),
    arrays(st.sampled_from([np.int8, float, complex]), array_shapes(min_dims=0, min_side=0)),
)
names = st.text("abcXYZ_- ", min_size=1, max_size=4)
trees = st.dictionaries(
    names, st.recursive(leaves, lambda x: st.dictionaries(names, x, max_size=3))
)


@given(trees)
def test_what_is_written_reads_back(tmp_path_factory, tree):
    path = tmp_path_factory.mktemp("files") / "tree.h5"
    files.write(path, tree)
    np.testing.assert_equal(files.read(path), tree)


@given(st.floats(0, 0.9999), st.booleans())
def test_any_flipped_bit_or_lost_end_is_noticed(tmp_path_factory, where, cut):
    path = tmp_path_factory.mktemp("files") / "tree.h5"
    files.write(path, {"step": 3, "theta": np.arange(100.0)})
    content = bytearray(path.read_bytes())
    content[position := int(where * len(content))] ^= 4
    path.write_bytes(content[:position] if cut else content)
    with pytest.raises(DamagedFileError):
        files.read(path)


def test_plain_h5py_opens_it(tmp_path):
    files.write(tmp_path / "tree.h5", {"state": {"theta": np.arange(3.0)}})
    with h5py.File(tmp_path / "tree.h5") as file:
        assert file.attrs["format_version"] == files.FORMAT_VERSION
        assert list(file["state/theta"]) == [0, 1, 2]


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", files.FORMAT_VERSION + 1)
        files.write(tmp_path / "tree.h5", {})
    with pytest.raises(InputError, match="Upgrade"):
        files.read(tmp_path / "tree.h5")
