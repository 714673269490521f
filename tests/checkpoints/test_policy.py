import shutil

import numpy as np
import pytest

from marl.checkpoints.checkpoint import find_checkpoint
from marl.checkpoints.policy import CheckpointPlayer, load_policy
from marl.core.errors import CheckpointError, MarlError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.deploy.stage import Stage
from tests.deploy.support import untrained

SENSORS = (Sensor("obs", (2,)), Sensor("obs_camera", (2, 2, 1), "image", "uint8"))
OBS = {"obs": np.ones((2, 2)), "obs_camera": np.ones((2, 2, 2, 1))}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    steps = [(10, 1.0), (20, 3.0), (30, 2.0)]
    return untrained(tmp_path_factory.mktemp("run"), "config=qmix env=skirmish", steps=steps)


@pytest.fixture(scope="module")
def two_sensors(tmp_path_factory):
    spec = EnvSpec(2, SENSORS, ActionSpec((3,)))
    return untrained(tmp_path_factory.mktemp("run"), "config=qmix env=unity", spec)


def test_it_acts_as_a_runner_does_over_episodes(run):
    policy, runner = load_policy(run), CheckpointPlayer(run)
    stage, taken = Stage.of(find_checkpoint(run)), set()
    with stage.open() as env:
        rows, n_episodes = env.reset(stage.seeds()), 0
        while n_episodes < 3:
            if rows.first[-1]:
                policy.reset()
            view = {name: array[-1] for name, array in rows.view.items()}
            ours = policy.act(view["obs"], view["avail_actions"], alive=view["alive"])
            theirs = runner.answer(rows)
            assert ours.discrete.tolist() == theirs.discrete[0].tolist()
            assert ours.continuous.shape == (3, 0)
            taken.update(ours.discrete.flat)
            rows = env.step(theirs)
            n_episodes += rows.n_ended
    assert len(taken) > 3


@pytest.mark.parametrize(("load_step", "t_env"), [(0, 30), ("best", 20), (12, 10)])
def test_the_step_is_the_latest_the_best_or_the_nearest(run, load_step, t_env):
    observations = np.random.default_rng(0).normal(
        size=(20, 3, load_policy(run).spec.sensors[0].shape[0])
    )

    def choices(policy):
        return [policy.act(obs).discrete.tolist() for obs in observations]

    chosen = choices(load_policy(str(run), load_step))
    assert [t for t in (10, 20, 30) if choices(load_policy(run / str(t))) == chosen] == [t_env]


def test_a_step_that_is_none_of_those_is_refused(run):
    with pytest.raises(CheckpointError, match="load_step"):
        load_policy(run, "worst")


def test_it_needs_neither_the_environment_nor_the_run(two_sensors, tmp_path):
    copy = shutil.copytree(two_sensors / "0", tmp_path / "copy")
    manifest = copy / "checkpoint.json"
    manifest.write_text(manifest.read_text().replace('"env": "unity"', '"env": "absent:Env"'))
    assert find_checkpoint(copy).config["env"] == "absent:Env"
    actions = load_policy(copy).act(OBS, [[0, 0, 1], [0, 1, 0]])
    assert actions.discrete.tolist() == [[2], [1]]


@pytest.mark.parametrize(
    ("obs", "mask", "problem"),
    [
        (OBS["obs"], None, "each of these sensors .* obs, obs_camera"),
        (OBS | {"obs": [1, 2]}, None, r"'obs' has shape \[2\]; expected \[2, 2\]"),
        (OBS | {"obs": [[1, 2], [3]]}, None, "rows of one length"),
        (OBS | {"obs": [[1, 2], [3, np.nan]]}, None, "NaN"),
        (OBS | {"obs": [[1, 2], [3, 1e39]]}, None, "too large"),
        (OBS | {"obs_camera": np.full((2, 2, 2, 1), 0.5)}, None, "from 0 to 255"),
        (OBS | {"obs_camera": np.full((2, 2, 2, 1), 256)}, None, "from 0 to 255"),
        (OBS, [1, 1, 1], "'avail_actions' has shape"),
        (OBS, [[1, 1, 2]] * 2, "true and false"),
    ],
)
def test_bad_input_is_named(two_sensors, obs, mask, problem):
    with pytest.raises(MarlError, match=problem):
        load_policy(two_sensors).act(obs, mask)
