"""An agent meets each episode with a blank memory, whatever ended the one before.

The scenes are recordings of Unity's C# runtime, played over gRPC. An observation there starts with
the agent's seat, its area's clock, and the number of episodes that the agent has begun.
"""

from collections import defaultdict

import pytest

from marl import StochasticController, ValueController, load_policy
from marl.checkpoints.policy import CheckpointPlayer
from marl.core.errors import EnvError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.contract import EnvContext
from tests.deploy.support import untrained
from tests.running import Run
from tests.unity.support import Replay, connected, episodes, pressing_play, trace

HERE = "tests.unity.test_memory"
SPEC = EnvSpec(3, (Sensor("obs", (5,)),), ActionSpec((4, 2)))
RECURRENT = "env=unity use_rnn=True obs_last_action=True hidden_dim=8"
VALUE = f"config=vdn mac={HERE}:WatchedValue {RECURRENT}"
POLICY = f"config=ippo mac={HERE}:WatchedPolicy rollout_steps=2 {RECURRENT}"


class Watched:
    decisions = defaultdict(list)  # noqa: RUF012

    def act(self, view, memory, situation):
        for row, seat in zip(*view["acts"].nonzero(), strict=True):
            remembers = [bool(memory[name][row, seat].any()) for name in ("hidden", "last_action")]
            episode = view["obs"][row, seat, 2]
            self.decisions[seat, episode].append((situation.mode, remembers))
        return super().act(view, memory, situation)


class WatchedValue(Watched, ValueController):
    pass


class WatchedPolicy(Watched, StochasticController):
    pass


@pytest.fixture
def decisions():
    Watched.decisions.clear()
    return Watched.decisions


def assert_blank_only_at_first(decisions, modes):
    for (_, first), *later in decisions.values():
        assert first == [False, False]
        assert all(remembers == [True, True] for _, remembers in later)
    after_an_ending = [made for (_, episode), made in decisions.items() if episode > 1]
    assert {made[0][0] for made in after_an_ending if len(made) > 1} == modes


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (VALUE, "end_on_decision"),  # the terminal rows share a message with the first decisions
        (VALUE, "end_between_decisions"),
        (VALUE, "interrupted"),
        (VALUE, "death_revived_off_cycle"),  # one agent starts ahead of the others
        (POLICY, "end_between_decisions"),  # episodes are cut, and go on from a kept memory
    ],
    ids=lambda value: value.split()[0],
)
def test_in_training_and_in_tests(tmp_path, decisions, words, name):
    editor = "env_args.editor=True env_args.port=0 test_nepisode=2 save_model=False"
    with pressing_play(Replay(trace(name))), pytest.raises(EnvError, match="closed the connection"):
        Run(f"{words} {editor} scene_defaults=False", tmp_path)  # a survey would use the trace up
    assert_blank_only_at_first(decisions, {"train", "test"})


def test_in_a_team_that_follows_a_checkpoint(tmp_path, decisions):
    keys = {"behaviour": "Coop?team=0", "others": {"Coop": untrained(tmp_path, VALUE, SPEC)}}
    context = EnvContext(load_policy=CheckpointPlayer)
    with (
        connected(Replay(trace("two_teams")), context, **keys) as env,
        pytest.raises(EnvError, match="closed the connection"),
    ):
        list(episodes(env))
    assert_blank_only_at_first(decisions, {"test"})


def test_after_a_loaded_policy_is_reset(tmp_path, decisions):
    policy = load_policy(untrained(tmp_path, VALUE, SPEC))
    with (
        connected(Replay(trace("death_revived_off_cycle"))) as env,
        pytest.raises(EnvError, match="closed the connection"),
    ):
        for episode in episodes(env):
            policy.reset()
            for view in episode.views:  # a caller may well pass on the terminal row too
                policy.act(view["obs"], alive=view["alive"], acts=view["acts"])
    assert_blank_only_at_first(decisions, {"test"})
