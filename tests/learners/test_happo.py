"""HAPPO's running ratio against worked numbers, and that agents move only in their own turn."""

import math

import pytest
import torch

from marl import ActionSpec, EnvSpec, Sensor
from marl.controllers import alone
from marl.core.clock import Clock
from marl.core.errors import ConfigError, SettingError
from marl.nets.agents import RNNAgent
from tests.learners.test_every_preset import next_batch, words_for
from tests.learners.test_losses import constant, episode, make
from tests.running import CUE, Run, configure, parts_of


class Normalised(RNNAgent):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.norm = torch.nn.LayerNorm(3)


@pytest.mark.parametrize("first", [0, 1])
def test_the_second_agent_sees_the_advantage_times_the_ratio_of_the_first(first, monkeypatch):
    plain = "optimizer=sgd lr=1 critic_lr=0 epochs=1 entropy_coef=0 standardise_returns=False"
    learner = make(f"happo {plain} standardise_advantages=False")
    constant(learner.critic, 0.0)
    for weight in learner.mac.parameters():
        weight.data.zero_()
    monkeypatch.setattr(torch, "randperm", lambda _: torch.tensor([first, 1 - first]))
    learner.update(episode(learner, [2.0], log_probs=[[math.log(0.5)] * 2]), Clock())

    # With A = 2 and even odds, the logits move by ±A / 2. Action 0 then has a chance of σ(2).
    ratio = 1 / (1 + math.exp(-2)) / 0.5
    logits = learner.mac.agent.fc2.bias.tolist()
    assert logits[first] == pytest.approx([1, -1])
    assert logits[1 - first] == pytest.approx([ratio, -ratio])


def test_an_agent_that_made_no_choice_leaves_the_ratio_alone():
    learner = make("happo")
    constant(learner.single.agent, 0.0, math.log(3))
    batch = episode(learner, [0.0, 0.0], acts=[[1, 1], [1, 0]], log_probs=[[-1.0, -2.0]] * 2)
    found = learner.log_ratios(alone.batch_of(batch, 1))
    assert found.ravel().tolist() == pytest.approx([math.log(0.25) + 2, 0])


def test_an_agent_moves_in_its_own_turn_only_and_the_order_varies():
    with parts_of(f"{words_for('happo')} optimizer=adamw weight_decay=0.1 epochs=1") as parts:
        learner, batch = parts.learner, next_batch(parts, Clock())
        turn_of, turns, weights = learner.turn_of, [], []

        def look():
            weights.append(
                [[w.clone() for w in alone.weights_of(learner.mac, i)] for i in range(3)]
            )

        learner.turn_of = lambda agent: turns.append(agent) or look() or turn_of(agent)
        for _ in range(4):
            learner.update(batch, Clock())
        look()
    for agent, before, after in zip(turns, weights, weights[1:], strict=False):
        for i in range(3):
            assert {*map(torch.equal, before[i], after[i])} == {i != agent}
    orders = {tuple(turns[start : start + 3]) for start in range(0, 12, 3)}
    assert len(orders) > 1 and {tuple(sorted(order)) for order in orders} == {(0, 1, 2)}


def test_an_agent_alone_scores_its_actions_as_it_did_in_the_team():
    with parts_of(f"{words_for('happo')} rollout_steps=20 fragment_steps=2") as parts:
        learner, batch = parts.learner, next_batch(parts, Clock())
    assert batch["start_hidden"].any()
    for agent in range(3):
        with learner.turn_of(agent):
            assert learner.log_ratios(alone.batch_of(batch, agent)).abs().max() < 1e-5


@pytest.mark.parametrize(
    "setting", ["share_parameters=True", "obs_agent_id=True", "agent=tarmac", "common_reward=False"]
)
def test_what_can_not_be_updated_in_turn_is_refused(setting):
    with pytest.raises(ConfigError, match=f"Can't use '{setting.partition('=')[0]}'"):
        configure(f"config=happo {CUE} {setting}")


def test_a_weight_that_the_agents_share_is_refused_by_name():
    with pytest.raises(SettingError, match=r"mac\.agent\.norm\.weight can't be trained for one"):
        make(f"happo agent={__name__}:Normalised")


def test_a_team_of_one_learns():
    settings = configure(f"config=happo {CUE} standardise_advantages=False").settings
    spec = EnvSpec(1, (Sensor("obs", (1,)),), ActionSpec((2,)))
    learner = settings.learner.build(settings.mac.build(spec))
    before = learner.mac.agent.fc2.bias.clone()
    learner.update(episode(learner, [9.0]), Clock())
    assert (learner.mac.agent.fc2.bias - before).sign().tolist() == [1, -1]


@pytest.mark.parametrize(("name", "solves"), [("happo", True), ("mappo obs_agent_id=False", False)])
def test_only_agents_that_can_differ_solve_the_unlike_game(name, solves, tmp_path):
    run = Run(
        f"config={name} env=matrix env_args.game=unlike t_max=1500 save_model=False", tmp_path
    )
    assert (run.latest["test_return_mean"] == 2) == solves
