"""Any manifest or archive gives what was saved, or a MarlError."""

import io
import json
import shutil
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from marl import ActionSpec, MarlError, load_policy
from marl.checkpoints.archive import read_archive, write_archive
from marl.checkpoints.checkpoint import MANIFEST, Checkpoint, find_checkpoint
from marl.core.errors import CheckpointError
from marl.core.packing import pack, unpack
from marl.unity.behaviour import Behaviour, UnitySensor
from marl.unity.layout import Layout
from tests.deploy.support import untrained
from tests.properties import damaged, mutated, seeded, within

ODD_VALUES = [None, True, 0, -1, 3, 2.5, 2**29, 10**30, float("nan"), float("inf")]
ODD_VALUES += ["", "12", "obs", [], [1], [[1]], {}, {"a": 1}, {"array": "a0"}, {"tensor": "tree"}]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    sensors = (UnitySensor("rays", (3,), "vector"), UnitySensor("crowd", (2, 2), "entities"))
    spec = Layout([Behaviour("Coop?team=0", sensors, ActionSpec((3, 2)))], None).spec(2)
    run = untrained(tmp_path_factory.mktemp("sound"), "config=vdn env=unity hidden_dim=4", spec)
    return find_checkpoint(run)


@pytest.fixture
def copy(sound, tmp_path):
    return Checkpoint.at(shutil.copytree(sound.path, tmp_path / "0"))


def manifest_of(checkpoint):
    return json.loads((checkpoint.path / MANIFEST).read_text(encoding="utf-8"))


def rewrite(checkpoint, manifest):
    (checkpoint.path / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | torch.Tensor):
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        assert repr(found) == repr(expected)


def acts_or_is_refused(path):
    try:
        policy = load_policy(path)
    except MarlError:
        return None
    spec = policy.spec
    actions = policy.act({s.name: np.ones((spec.n_agents, *s.shape)) for s in spec.sensors})
    assert (actions.discrete < spec.actions.branches).all()
    return policy


arrays = st.builds(
    lambda shape, dtype: np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape).T,
    st.lists(st.integers(0, 3), max_size=3),
    st.sampled_from(["bool", "u1", "i8", "f2", "f4"]),
)
plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text("dict\ud800é", max_size=4)
keys = st.sampled_from(["dict", "array", "tree", 1, None, (1, ("a",))])
states = st.recursive(
    plain | arrays | arrays.map(torch.from_numpy),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@seeded(20)
@given(state=st.dictionaries(keys, states, max_size=3))
def test_any_state_comes_back_from_a_file_and_from_a_pipe(tmp_path, state):
    write_archive(tmp_path / "state.npz", state)
    assert_same(read_archive(tmp_path / "state.npz"), state)
    assert_same(unpack(pack(state)), state)


@seeded(40)
@given(data=st.data(), in_config=st.sampled_from([False, False, True]))
def test_a_manifest_with_a_wrong_entry(sound, copy, data, in_config):
    manifest = manifest_of(sound)
    config = manifest.pop("config")
    if in_config:
        manifest |= mutated(data.draw, {"config": config}, ODD_VALUES)
    else:
        manifest = mutated(data.draw, manifest, ODD_VALUES) | {"config": config}
    rewrite(copy, manifest)
    if acts_or_is_refused(copy.path):
        found = Checkpoint.at(copy.path)
        assert repr(found.t_env) == repr(manifest["t_env"])
        assert json.loads(json.dumps(found.spec.to_dict())) == {"wiring": []} | manifest["spec"]


@seeded(40)
@given(data=st.data())
def test_an_archive_with_wrong_bytes(sound, copy, data):
    copy.file("learner").write_bytes(damaged(data.draw, sound.file("learner").read_bytes()))
    try:
        found = copy.read("learner")
    except CheckpointError as error:
        assert "learner.npz is damaged" in str(error)
    else:
        assert_same(found, sound.read("learner"))


@seeded(15)
@given(data=st.data())
def test_an_archive_with_a_wrong_entry(sound, copy, data):
    with np.load(sound.file("learner")) as members:
        tree = mutated(data.draw, [json.loads(members["tree"].tobytes())], ODD_VALUES)
        text = np.frombuffer(json.dumps(tree[0] if tree else []).encode(), np.uint8)
        np.savez(copy.file("learner"), **{**members, "tree": text})
    acts_or_is_refused(copy.path)


def npy(shape, n_bytes):
    file = io.BytesIO()
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + bytes(n_bytes)


@pytest.mark.parametrize(
    ("shape", "n_bytes", "method", "problem"),
    [
        ((2**50,), 8, zipfile.ZIP_STORED, "size that its header says"),
        ((10_000,), 90_000, zipfile.ZIP_STORED, "size that its header says"),
        ((2**24,), 2**24, zipfile.ZIP_DEFLATED, "would unpack to"),
        ((8,), 8, zipfile.ZIP_BZIP2, "compressed in a way"),
    ],
)
def test_lies_and_bombs_are_refused_before_they_take_memory(copy, shape, n_bytes, method, problem):
    with zipfile.ZipFile(copy.file("learner"), "a", method) as archive:
        archive.writestr("a99.npy", npy(shape, n_bytes))
    with within(2**22), pytest.raises(CheckpointError, match=problem):
        copy.read("learner")


def test_an_archive_that_a_user_has_compressed_is_read(sound, copy):
    with np.load(sound.file("learner")) as members:
        np.savez_compressed(copy.file("learner"), **members)
    assert_same(copy.read("learner"), sound.read("learner"))


def test_a_network_far_larger_than_its_weights_is_not_built(copy):
    manifest = manifest_of(copy)
    manifest["spec"]["sensors"][0]["shape"] = [2**28]
    manifest["config"]["hidden_dim"] = 1024  # a terabyte
    rewrite(copy, manifest)
    with pytest.raises(CheckpointError, match="far more than its"):
        load_policy(copy.path)


def test_a_return_of_nan_is_never_the_best(sound, tmp_path):
    run = untrained(tmp_path, "config=vdn env=unity", sound.spec, [(1, float("nan")), (2, 0.0)])
    assert find_checkpoint(run, "best").t_env == 2


def test_a_neighbour_in_any_state_does_not_hide_the_error(copy, tmp_path):
    (shutil.copytree(copy.path, tmp_path / "1") / MANIFEST).write_text("[" * 100_000)
    copy.file("learner").write_bytes(b"")
    with pytest.raises(CheckpointError, match=r"learner\.npz is damaged \([^)]*\)\.$"):
        copy.read("learner")
