import json
import shutil

import numpy as np
import pytest
import torch

from marl.checkpoints import store as store_module
from marl.checkpoints.archive import read_archive, write_archive
from marl.checkpoints.checkpoint import MANIFEST, find_checkpoint
from marl.checkpoints.store import CheckpointStore
from marl.core.errors import CheckpointError
from tests.running import CHAOS, CUE, Run, configure


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    words = f"config=qmix {CUE} hidden_dim=8 lr=0.01 t_max=400 updates_per_episode=0.25 seed=5"
    words += " test_interval=200 save_model_interval=200 evaluation_epsilon=0.3"
    return Run(words, tmp_path_factory.mktemp("results"))


@pytest.fixture
def models(trained, tmp_path):
    return shutil.copytree(trained.models, tmp_path / "my run")


def store_with(folder, trained, returns, keep=None):
    store = CheckpointStore(folder, {}, find_checkpoint(trained.models).spec, keep)
    for t_env, test_return in returns.items():
        store.save(t_env, test_return, {"learner": {}, "loop": {}, "experience": {}})
    return store


def test_the_latest_the_nearest_and_the_best(trained, tmp_path):
    store_with(tmp_path, trained, {0: -1.0, 90: 5.0, 200: None, 1000: 4.0})
    found = [find_checkpoint(tmp_path, step).t_env for step in (0, 1, 150, 10**9, "best")]
    assert found == [1000, 0, 200, 1000, 90]
    assert find_checkpoint(tmp_path / "200").t_env == 200
    with pytest.raises(CheckpointError, match="is one step"):
        find_checkpoint(tmp_path / "200", "best")


def test_disk_use_is_bounded(trained, tmp_path):
    store_with(tmp_path, trained, {1: 1.0, 2: 9.0, 3: 1.0, 4: None, 5: 1.0}, keep=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2", "4", "5"]
    assert [path.parent.name for path in tmp_path.glob("*/experience.npz")] == ["5"]


def test_a_failed_write_leaves_the_last_checkpoint_whole(trained, tmp_path, monkeypatch):
    store = store_with(tmp_path, trained, {1: None})

    def full_disk(path, state):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store_module, "write_archive", full_disk)
    with pytest.raises(CheckpointError, match=r"No space left.*last complete one"):
        store.save(2, None, {"learner": {}})
    (tmp_path / "3.partial").mkdir()  # as a kill would leave it
    assert find_checkpoint(tmp_path).read("experience") == {}


def test_evaluation_needs_only_the_path_and_plays_episodes_of_its_own(trained, tmp_path):
    words = f"checkpoint_path={trained.models} evaluate=True seed=5"
    run = Run(words, tmp_path)
    ((t_env, score),) = run.curves["test_return_mean"]
    assert t_env == 400 and score != trained.latest["test_return_mean"]
    assert score == pytest.approx(0.8, abs=0.15)  # ε = 0.3 misses two times in three
    assert "loss" not in run.latest and not list(tmp_path.glob("models/*"))
    assert Run(f"{words} evaluation_epsilon=0", tmp_path).latest["test_return_mean"] == 1


def test_naming_the_presets_again_keeps_the_checkpoints_settings(trained):
    path = f"checkpoint_path={trained.models}"
    assert configure(f"config=qmix {CUE} {path}").values == configure(path).values
    elsewhere = configure(f"env=matrix {path}").values
    assert (elsewhere["env"], elsewhere["t_max"], elsewhere["hidden_dim"]) == ("matrix", 400, 8)


def test_naming_the_preset_again_keeps_the_settings_of_a_renamed_run(tmp_path):
    run = Run(f"config=ddpg {CUE} name=mine lr=3e-4 t_max=0", tmp_path)
    assert configure(f"config=ddpg checkpoint_path={run.models}").values["lr"] == 3e-4


def test_a_resumed_run_keeps_the_best_of_its_earlier_part(trained, tmp_path):
    best = find_checkpoint(trained.models, "best")
    first = Run(f"checkpoint_path={trained.models} t_max=450 evaluation_epsilon=1", tmp_path)
    second = Run(f"checkpoint_path={first.models} t_max=500", tmp_path)
    found = find_checkpoint(second.models, "best")
    assert (found.t_env, found.test_return) == (best.t_env, best.test_return)


def test_a_new_learning_rate_holds_after_a_resume(trained, tmp_path):
    frozen = Run(f"checkpoint_path={trained.models} t_max=450 lr=0", tmp_path)
    before, after = (
        find_checkpoint(run.models).read("learner")["mac"] for run in (trained, frozen)
    )
    assert frozen.latest["updates"] > trained.latest["updates"]
    assert all(torch.equal(before[name], after[name]) for name in before)


def test_an_earlier_step_resumes_with_an_empty_buffer_and_says_so(trained, tmp_path, capsys):
    run = Run(f"checkpoint_path={trained.models} load_step=190 t_max=300", tmp_path)
    assert "starts empty" in capsys.readouterr().out and run.latest["episode"] == 304


def test_init_from_takes_the_weights_alone_even_into_another_algorithm(trained, tmp_path):
    run = Run(f"config=vdn {CUE} hidden_dim=8 t_max=0 init_from={trained.models}", tmp_path)
    state = find_checkpoint(run.models).read("learner")
    assert run.curves["test_return_mean"] == [(0, 1)] and not state["optimiser"]["state"]
    assert all(torch.equal(state["mac"][name], state["target_mac"][name]) for name in state["mac"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("hidden_dim=16", "does not fit.*size mismatch"),
        ("config=vdn", "does not fit"),
        ("config=iql", "does not fit.*mixer"),
        (CHAOS, "trained on 2 agents.*has 3 agents"),
    ],
)
def test_a_mismatched_checkpoint_is_an_error(trained, tmp_path, words, message):
    with pytest.raises(CheckpointError, match=message):
        Run(f"checkpoint_path={trained.models} {words}", tmp_path)


def test_a_missing_or_empty_checkpoint_is_an_error(trained, tmp_path):
    for path, message in [
        (tmp_path / "nowhere", "does not exist"),
        (tmp_path, "no checkpoint in"),
        (trained.models.parent, f"such as .*{trained.models.name}"),
        (trained.models / "400" / MANIFEST, "is a file"),
    ]:
        with pytest.raises(CheckpointError, match=message):
            configure(f"config=qmix {CUE} checkpoint_path={path}")


@pytest.mark.parametrize("name", [MANIFEST, "learner.npz", "loop.npz", "experience.npz"])
@pytest.mark.parametrize("damage", ["cut short", "flipped"])
def test_a_damaged_checkpoint_is_named_with_the_newest_sound_one(models, tmp_path, name, damage):
    content = bytearray((models / "400" / name).read_bytes())
    content[300] ^= 0xFF
    (models / "400" / name).write_bytes(content if damage == "flipped" else content[:100])
    with pytest.raises(CheckpointError, match=f"{name} is damaged.*newest sound .*200"):
        Run(f"'checkpoint_path={models}'", tmp_path)


def test_a_later_format_is_refused(models):
    manifest = models / "400" / MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(CheckpointError, match="format 99"):
        find_checkpoint(models)


class Touches:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_pickled_or_unpickled(models, tmp_path):
    with pytest.raises(TypeError, match="can't hold a Touches"):
        write_archive(tmp_path / "state.npz", {"x": Touches(tmp_path)})
    tree = np.frombuffer(b'{"array": "a0"}', np.uint8)
    np.savez(models / "400/learner.npz", tree=tree, a0=np.array([Touches(tmp_path / "ran")]))
    with pytest.raises(CheckpointError, match="damaged"):
        find_checkpoint(models).read("learner")
    assert not (tmp_path / "ran").exists()


def test_an_archive_gives_back_what_it_was_given(tmp_path):
    state = {
        1: [None, True, 2**100, "é", {"dict": 0.1}],
        "t": torch.tensor(2),
        "a": np.ones(1, "u1"),
    }
    write_archive(tmp_path / "state.npz", state)
    found = read_archive(tmp_path / "state.npz")
    assert found == state and (found["t"].dtype, found["a"].dtype) == (torch.long, np.uint8)
