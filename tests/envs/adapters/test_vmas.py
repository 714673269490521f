import numpy as np
import pytest
import torch
import vmas
from vmas.scenarios.navigation import Scenario as Navigation

from marl.core.errors import MarlError
from marl.core.seeding import EpisodeSeeds
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.check import check_env
from marl.envs.contract import Actions
from marl.envs.random_play import random_actions
from tests.envs.playing import assert_same_reports, batch, play


class Ragged(Navigation):
    """Noisy readings in a dict, and slots that finish at different times."""

    def observation(self, agent):
        return {"noise": torch.rand(self.world.batch_dim, 1), "own": super().observation(agent)}

    def done(self):
        agent = self.world.agents[0]
        return agent.state.vel[:, 0] > 0.12


RAGGED = "tests.envs.adapters.test_vmas:Ragged"


@pytest.mark.parametrize(
    ("kwargs", "actions"),
    [
        ({}, ActionSpec((9,))),
        ({"multidiscrete_actions": True}, ActionSpec((3, 3))),
        ({"continuous_actions": True}, ActionSpec((), 2)),
    ],
)
def test_a_slots_episode_is_the_packages_own_for_its_seed(kwargs, actions):
    ours, rng = (
        batch("vmas", 3, key="navigation", time_limit=6, kwargs=kwargs),
        np.random.default_rng(0),
    )
    assert ours.spec == EnvSpec(4, (Sensor("obs", (18,)),), actions)
    theirs = vmas.make_env("navigation", 1, **{"continuous_actions": False, **kwargs})
    theirs.seed(int(EpisodeSeeds(0).take(3)[2]))
    theirs.reset_at(0)
    rows = ours.reset(EpisodeSeeds(0))
    for t in range(1, 7):
        chosen = random_actions(actions, rows.view["avail_actions"], rng)
        rows = ours.step(chosen)
        own = chosen.continuous if actions.continuous else chosen.discrete
        seen, rewards, *_ = theirs.step(list(own[2, :, None]))
        np.testing.assert_allclose(rows.view["obs"][2], torch.cat(seen), atol=1e-5)
        np.testing.assert_allclose(rows.rewards[2], torch.cat(rewards), atol=1e-5)
        assert rows.truncated[2] == (t == 6) and not rows.terminated.any()
    assert "pos_rew" in rows.info[0]


def test_there_is_a_time_limit_by_default():
    reports = play(batch("vmas", key="simple"), 100)
    assert [t for t, rows in enumerate(reports) if rows.truncated.any()] == [100]


def test_slots_that_end_apart_repeat_and_restore_exactly():
    settings = {"time_limit": 7, "action_repeat": 2, "frame_stack": 2, "kwargs": {"n_agents": 2}}
    report = check_env(batch("vmas", 3, key=RAGGED, **settings), steps=14, seconds=np.inf)
    assert not report.faults and not report.warnings
    assert len(set(report.lengths)) > 1 and 0 < report.n_truncated < len(report.lengths)


def test_other_simulators_and_torch_keep_their_own_random_streams():
    env, other = (batch("vmas", 2, key=RAGGED, kwargs={"n_agents": 2}) for _ in "ab")
    rows, before = play(env, 2)[-1], torch.get_rng_state()
    expected = play(env, 3, 1, rows)
    play(env, 2)
    play(other, 2, seed=9)
    assert_same_reports(play(env, 3, 1, rows), expected)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_repeat_is_its_single_steps_up_to_the_ending(monkeypatch):
    single = batch("vmas", 2, key="simple", time_limit=4)
    repeated = batch("vmas", 2, key="simple", time_limit=4, action_repeat=3, frame_stack=2)
    frames = []
    monkeypatch.setattr(repeated, "render", lambda slot: int(repeated.env.steps[slot]))
    repeated.film(1, frames.append)
    push = Actions(np.full((2, 1, 1), 4), np.zeros((2, 1, 0)))
    single.reset(EpisodeSeeds(0)), repeated.reset(EpisodeSeeds(0))
    steps, decisions = [single.step(push) for _ in range(4)], [repeated.step(push) for _ in "ab"]
    np.testing.assert_allclose(decisions[0].rewards, sum(rows.rewards for rows in steps[:3]))
    np.testing.assert_array_equal(decisions[1].rewards, steps[3].rewards)
    last_two = np.concatenate([steps[2].view["obs"], steps[3].view["obs"][:2]], -1)
    np.testing.assert_array_equal(decisions[1].view["obs"][:2], last_two)
    assert frames == [0, 1, 2, 3, 4, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "name a task"),
        ({"key": "navigate"}, "Did you mean 'navigation'"),
        ({"key": "simple", "kwargs": {"max_steps": 5}}, "max_steps: the adapter sets this"),
    ],
)
def test_mistakes_get_a_clear_message(settings, message):
    with pytest.raises(MarlError, match=message):
        batch("vmas", **settings)
