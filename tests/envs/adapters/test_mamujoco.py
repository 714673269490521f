import sys

import gymnasium
import numpy as np
import pytest

from marl.core.errors import MarlError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.contract import Actions
from tests.envs.playing import team
from tests.running import configure


def test_the_preset_names_its_task_and_has_the_robots_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert configure("config=mappo env=mamujoco").settings.task == "mamujoco-HalfCheetah-2x3"
    assert team("mamujoco", key="HalfCheetah-2x3").spec == EnvSpec(
        2, (Sensor("obs", (12,)),), ActionSpec((), 3), (Sensor("state", (17,)),)
    )
    near = team("mamujoco", key="HalfCheetah-2x3", kwargs={"agent_obsk": 0})
    assert near.spec.sensors[0].shape[0] < 12
    assert not list(tmp_path.iterdir())  # MuJoCo warns of this model, but leaves no log


@pytest.mark.parametrize(("key", "falls"), [("Hopper-3x1", True), ("Swimmer-2x1", False)])
def test_an_episode_is_the_single_robots_and_its_reward_counts_once(key, falls):
    ours = team("mamujoco", key=key, kwargs={"max_episode_steps": 60})
    robot = gymnasium.make(f"{key.partition('-')[0]}-v5", max_episode_steps=60)
    ours.reset(3), robot.reset(seed=3)
    rng, n, over = np.random.default_rng(0), ours.spec.n_agents, False
    while not over:
        torques = rng.uniform(-1, 1, (n, 1)).astype(np.float32)
        seen, outcome = ours.step(Actions(np.zeros((n, 0), int), torques))
        state, reward, *ending, _ = robot.step(torques[:, 0].astype(float))
        np.testing.assert_allclose(seen.state["state"], state, atol=1e-3)
        assert outcome.team_reward == pytest.approx(reward, abs=1e-4) and outcome.rewards is None
        assert [outcome.terminated, outcome.truncated] == ending
        over = any(ending)
    assert outcome.terminated == falls


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"key": "Cheetah-2x3"}, "MaMuJoCo has no 'Cheetah-2x3'"),
        ({"key": "Ant-3x3"}, "MaMuJoCo has no 'Ant-3x3'"),
        ({"key": "Ant-4x2", "kwargs": {"agent_conf": "2x4"}}, "env_args.key says this"),
        ({"key": "Ant-4x2", "kwargs": {"legs": 5}}, "can't be built"),
    ],
)
def test_mistakes_get_a_clear_message(settings, message):
    with pytest.raises(MarlError, match=message):
        team("mamujoco", **settings)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_missing_package_or_opengl_is_explained(monkeypatch):
    env = team("mamujoco", key="Hopper-3x1")
    monkeypatch.setenv("MUJOCO_GL", "none")
    with pytest.raises(MarlError, match="MUJOCO_GL=egl"):
        env.render()
    monkeypatch.setitem(sys.modules, "gymnasium_robotics", None)
    with pytest.raises(MarlError, match=r"\[mamujoco\]"):
        team("mamujoco", key="Hopper-3x1")
