import pickle
import pickletools
from http import HTTPStatus
from types import SimpleNamespace

import numpy as np
import pytest

from dawn_agent.data.pickle_writer import Call, Instance, pickled, write_pickle
from dawn_agent.data.pickles import load_pickle

ARRAYS = [
    np.arange(24, dtype=np.float32).reshape(8, 3),
    np.arange(6.0).reshape(2, 3).T,
    np.arange(10)[::3],
    np.arange(3, dtype=">i4"),
    np.array([True, False]),
    np.array(["vehicle", "Fußgänger"]),
    np.zeros((0, 7)),
    np.array([], str),
    np.array(2.5),
]


def test_plain_values_keep_their_values_and_types():
    values = [None, True, 1, 1.0, 0, -1, 127, 128, -129, 2**70, -0.0, float("inf"), "", "é😀", b"\0x", (), (1, [2])]
    loaded = pickle.loads(pickled({"values": values, 3: {}}))
    assert repr(loaded) == repr({"values": values, 3: {}})


@pytest.mark.parametrize("array", ARRAYS)
def test_arrays_load_with_pickle_and_with_our_reader(array, tmp_path):
    write_pickle(tmp_path / "a.pkl", [array])
    for (loaded,) in (pickle.loads((tmp_path / "a.pkl").read_bytes()), load_pickle(tmp_path / "a.pkl")):
        assert loaded.shape == array.shape
        assert loaded.dtype.newbyteorder("=") == array.dtype.newbyteorder("=")
        assert loaded.flags.writeable
        np.testing.assert_array_equal(loaded, array)


def test_it_names_only_modules_that_numpy_1_has():
    texts = {argument for _, argument, _ in pickletools.genops(pickled([*ARRAYS, np.float32(1)]))}
    assert {text for text in texts if str(text).startswith("numpy")} == {"numpy", "numpy.core.multiarray"}


def test_an_object_used_twice_is_stored_once():
    array = np.zeros(1000)
    first, second = pickle.loads(pickled([array, array]))
    assert first is second


def test_instances_and_calls_load_as_the_classes_they_name():
    value = Instance("types.SimpleNamespace", {"status": Call("http.HTTPStatus", (404,))})
    assert pickle.loads(pickled(value)) == SimpleNamespace(status=HTTPStatus.NOT_FOUND)


def test_devkit_classes_are_named_without_the_devkit(tmp_path):
    time = Instance("nuplan.common.actor_state.state_representation.TimePoint", {"time_us": 5}, slots=True)
    write_pickle(tmp_path / "a.pkl", time)
    loaded = load_pickle(tmp_path / "a.pkl")
    assert (type(loaded).__name__, loaded.time_us) == ("TimePoint", 5)


@pytest.mark.parametrize("value", [{1}, np.array([None]), object()])
def test_other_values_are_refused_and_leave_no_file(value, tmp_path):
    with pytest.raises(TypeError, match="portable pickle"):
        write_pickle(tmp_path / "a.pkl", [value])
    assert not list(tmp_path.iterdir())
