"""What the runner hands over, against environments whose every number is known."""

from math import inf

import numpy as np
import pytest
import torch

from marl import ActionSpec, EnvSpec, Observation, Outcome, Sensor, TeamEnv
from marl.core.clock import Clock
from marl.core.collection import Demand
from marl.core.errors import EnvError
from marl.learners.critic_memory import CriticMemory
from tests.running import CHAOS, collect, parts_of

COUNTER = "env=tests.runners.test_local:Counter"


class Counter(TeamEnv):
    """Shows [step, seed % 1000]. An even seed is truncated after 2 steps, an odd one ends at 20."""

    spec = EnvSpec(2, (Sensor("obs", (2,)),), ActionSpec((3,)))
    poison = 0.0

    def reset(self, seed):
        self.t, self.seed = 0, seed
        return self.observe()

    def step(self, actions):
        self.t += 1
        ends = self.t == 20, self.t == 2 and self.seed % 2 == 0
        return self.observe(), Outcome(10 * self.t + self.poison, actions.discrete[:, 0], *ends)

    def observe(self):
        return Observation([[self.t, self.seed % 1000]] * 2)


class Poisoned(Counter):
    poison = np.nan


@pytest.mark.parametrize(
    ("words", "joined"),
    [
        ("", lambda team, own: team + own.sum(1, keepdims=True)),
        ("reward_scalarisation=mean", lambda team, own: team + own.mean(1, keepdims=True)),
        ("common_reward=False", lambda team, own: team + own),
    ],
)
def test_an_episode_holds_its_rewards_apart_its_ending_and_its_last_observation(words, joined):
    with parts_of(f"config=iql {COUNTER} {words}") as parts:
        episodes = collect(parts, 60)
    assert {len(episode) for episode in episodes} == {2, 20}
    for episode in episodes:
        rows, length = episode.rows, len(episode)
        assert rows["obs"][:, 0, 0].tolist() == list(range(length + 1))
        assert rows["team_reward"][:-1, 0].tolist() == list(range(10, 10 * length + 1, 10))
        assert np.array_equal(rows["agent_rewards"], rows["actions"][..., 0])
        assert np.array_equal(rows["reward"], joined(rows["team_reward"], rows["agent_rewards"]))
        ending, other = ("truncated", "terminated")[:: 1 if length == 2 else -1]
        assert rows[ending].nonzero()[0].tolist() == [length - 1] and not rows[other].any()


def test_a_test_plays_exactly_its_episodes_and_does_not_favour_short_ones():
    with parts_of(f"config=iql {COUNTER} batch_size_run=16") as parts:
        assert len(parts.runner.test(5, 0)) == 5
        lengths = [s.length for t_env in range(20) for s in parts.runner.test(16, t_env)]
    assert len(lengths) == 320 and np.mean(lengths) == pytest.approx(11, abs=1.5)


def test_no_two_copies_or_neighbouring_seeds_share_an_episode():
    seen = []
    for seed in (0, 1):
        with parts_of(f"config=iql {CHAOS} seed={seed}") as parts:
            seen += [episode.rows["obs"][0].tobytes() for episode in collect(parts, 30)]
    assert len(set(seen)) == 60


def test_nan_from_an_environment_is_named():
    poisoned = parts_of("config=iql env=tests.runners.test_local:Poisoned")
    with poisoned as parts, pytest.raises(EnvError, match="'team_reward' holds NaN"):
        collect(parts, 1)


@pytest.mark.parametrize("name", ["ippo", "ippo fragment_steps=1", "poca fragment_steps=2"])
def test_fragments_join_up_and_carry_the_memory_of_policy_and_critic(name):
    words = f"config={name} {COUNTER} batch_size_run=2 rollout_steps=6 critic_use_rnn=True"
    with parts_of(f"{words} lr=0 standardise_returns=False") as parts:
        learner, batches, summaries = parts.learner, [], []
        update = learner.update
        learner.update = lambda batch, clock: batches.append(batch) or update(batch, clock)
        for _ in range(30):
            collected = parts.runner.collect(parts.feed.demand(), 0)
            summaries += collected.summaries
            parts.feed.store(collected)
            (result,) = parts.feed.updates(Clock())
            assert result.metrics["kl"] == pytest.approx(0, abs=1e-6)  # acting equals unrolling

    assert [int(batch.real_steps.sum()) for batch in batches] == [6] * 30
    assert {(s.length, s.team_return) for s in summaries} == {(2, 30), (20, 2100)}
    learner.critic_memory, last_values = CriticMemory(learner.critic.memory_shape), {}
    for batch in batches:  # a row that ends one fragment starts the next, and is valued the same
        memory = learner.estimate(batch)[0].memory
        values = learner._assess(batch, memory, None).values
        for i, slot in enumerate(batch["slot"].tolist()):
            if batch["continues"][i]:
                torch.testing.assert_close(values[i, 0], last_values[slot])
            last_values[slot] = values[i, int(batch.real_steps[i].sum())]
    assert any(batch["continues"].any() for batch in batches)


def test_a_round_returns_even_if_no_episode_ends():
    with parts_of(f"config=iql {COUNTER} batch_size_run=1") as parts:
        assert 0 < parts.runner.collect(Demand(inf), 0).steps < 1000
