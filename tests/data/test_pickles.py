"""Pickles are data, within limits."""

import lzma
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from dawn_agent import DawnError, Scorer
from dawn_agent.data import annotations, pickles
from dawn_agent.data.annotations import Annotations
from dawn_agent.data.poses import heading_of


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_arrays_survive(tmp_path, protocol):
    value = {
        "a": np.arange(6.0).reshape(2, 3).T,
        "none": np.empty((0, 7)),
        "names": np.array(["car"]),
        "x": np.float32(2),
    }
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(value, protocol))
    np.testing.assert_equal(pickles.load_pickle(tmp_path / "a.pkl"), value)


@pytest.mark.parametrize("protocol", [2, 5])
def test_objects_text_and_byte_order_survive(tmp_path, protocol):
    value = [np.array([None, "a"], object), np.str_(""), np.str_("car"), np.arange(3, dtype=">i4"), np.bool_(True)]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(value, protocol))
    np.testing.assert_equal(pickles.load_pickle(tmp_path / "a.pkl"), value)


def test_states_that_crash_numpy_do_not_reach_it(tmp_path):
    """Fuzzing found the first: a dtype's state that has lost two of its entries."""
    dtype = Calls(np.dtype, ("f8", False, True), (3, "<", None, -1, -1, 0))
    build, start, _ = np.zeros(0).__reduce__()
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Calls(build, start, (1, (2,), dtype, False, bytes(16)))))
    assert pickles.load_pickle(tmp_path / "a.pkl").tolist() == [0, 0]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Calls(build, start, (1, (9999,), np.dtype(object), False, [1]))))
    with pytest.raises(DawnError, match="shape does not fit its data"):
        pickles.load_pickle(tmp_path / "a.pkl")


def test_a_name_outside_the_allow_list_is_refused_and_not_run(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps([Calls(os.mkdir, (str(tmp_path / "made"),))]))
    with pytest.raises(DawnError, match=r"names posix\.mkdir, which is not on the allow-list"):
        pickles.load_pickle(tmp_path / "a.pkl")
    assert not (tmp_path / "made").exists()


def test_oversized_files_are_refused_in_little_memory(tmp_path):
    with (tmp_path / "big.pkl").open("wb") as stream:
        stream.truncate(pickles.MAX_BYTES + 1)
    (tmp_path / "packed.pkl").write_bytes(lzma.compress(bytes(32 << 20), preset=0) * 200)
    (tmp_path / "claims.pkl").write_bytes(b"\x80\x05\x96" + (30 << 30).to_bytes(8, "little") + b"ab")
    (tmp_path / "memo.pkl").write_bytes(b"\x80\x04Nr\xff\xff\xff\x3f.")
    code = """if True:
        import pathlib, resource, sys
        from dawn_agent.data.pickles import DawnError, load_pickle
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        for name in ("big", "packed", "claims", "memo"):
            try:
                load_pickle(pathlib.Path(sys.argv[1], f"{name}.pkl"), xz=name == "packed")
            except DawnError as error:
                print(error)
    """
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    lines = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True, env=environment).splitlines()
    assert "limit of 2 GiB" in lines[0]
    assert "limit of 256 MiB" in lines[1]
    assert "claims.pkl" in lines[2]
    assert "memo.pkl" in lines[3]


def test_too_many_objects_in_a_frame(small_town, cache_dir, monkeypatch):
    source = Scorer("town_test", small_town, cache_dir).dataset.clips[0].source
    monkeypatch.setattr(annotations, "MAX_OBJECTS", -1)
    with pytest.raises(DawnError, match="more than the limit"):
        Annotations(source.path, source.log).objects(0)


def test_the_heading_of_a_tilted_car_is_pyquaternions():
    """That is the yaw of a rotation about x, then y, then z, each fixed to the car."""
    from scipy.spatial.transform import Rotation

    x, y, z, w = Rotation.from_euler("XYZ", [0.02, 0.03, 1.0]).as_quat()
    assert heading_of(np.array([w, x, y, z])) == pytest.approx(1.0)
