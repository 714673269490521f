"""Each learner's targets and losses against worked numbers.

The networks are given constant outputs, by zeroing their weights and setting their last bias.
"""

import math

import numpy as np
import pytest
import torch

from marl import ActionSpec, EnvSpec, EpisodeBatch, MixerContext, Sensor
from marl.core.clock import Clock
from marl.core.episode import Episode
from marl.core.errors import DivergedError
from marl.core.scheme import team_layout
from marl.nets.critics.base import CriticContext
from marl.nets.extras import Extras
from tests.running import configure

TWO_CHOICES = ActionSpec((2,))


def make(words, actions=TWO_CHOICES):
    spec = EnvSpec(2, (Sensor("obs", (1,)),), actions)
    settings = configure(f"config={words} env=matrix gamma=0.5").settings
    torch.manual_seed(0)
    return settings.learner.build(settings.mac.build(spec))


def constant(network, *outputs):
    """Make ``network``'s last layer output ``outputs``, whatever it is given."""
    *_, weight, bias = network.parameters()
    with torch.no_grad():
        weight.zero_()
        bias.copy_(torch.tensor(outputs))


def episode(learner, rewards, end="terminated", **fields):
    """One episode in which everyone lives and acts, unless ``fields`` say otherwise."""
    layout = team_layout(learner.spec).extended(learner.mac.extra_scheme())
    batch = EpisodeBatch(layout.scheme, layout.groups, 1, len(rewards) + 1, layout.preprocess)
    for name in ("alive", "acts", "avail_actions", "filled"):
        batch[name][:] = True
    batch["reward"][0, :-1, 0] = torch.tensor(rewards)
    batch[end][0, -2] = True
    for name, rows in fields.items():
        target = batch[name][0, : len(rows)]
        target[:] = torch.tensor(rows).reshape(target.shape)
    return batch


def metrics(learner, batch, **clock):
    return {k: float(v) for k, v in learner.update(batch, Clock(**clock)).metrics.items()}


def q_learner(words):
    """Online values (1, 2) and target values (4, 3) for every agent."""
    learner = make(words)
    constant(learner.mac.agent, 1.0, 2.0)
    constant(learner.target_mac.agent, 4.0, 3.0)
    return learner


@pytest.mark.parametrize(
    ("words", "end", "target"),
    [
        ("vdn", "terminated", 10),
        ("vdn", "truncated", 10 + 0.5 * 6),  # the online network picks action 1, worth 3 each
        ("vdn double_q=False", "truncated", 10 + 0.5 * 8),
        ("vdn bootstrap_on_truncation=False", "truncated", 10),
    ],
)
def test_q_targets(words, end, target):
    learner = q_learner(words)
    found = metrics(learner, episode(learner, [10.0], end, actions=[[0, 1]]))
    assert (found["q_taken_mean"], found["target_mean"]) == (3, target)
    assert found["loss"] == (3 - target) ** 2


def test_q_targets_keep_to_available_actions_and_leave_out_the_dead():
    learner = q_learner("vdn")
    masks = [[[1, 1], [1, 1]], [[1, 0], [1, 1]]]
    alive = [[1, 1], [1, 0]]
    batch = episode(learner, [10.0], "truncated", avail_actions=masks, alive=alive, acts=alive)
    assert metrics(learner, batch)["target_mean"] == 10 + 0.5 * 4


def test_an_independent_learner_is_credited_with_what_follows_its_death():
    learner = q_learner("iql")
    alive = [[1, 1], [1, 0], [1, 0]]
    found = metrics(learner, episode(learner, [0.0, 8.0], alive=alive, acts=alive))
    survivor, fallen = [0.5 * 3, 8], [0.5 * 8]
    assert found["target_mean"] == pytest.approx(np.mean(survivor + fallen))


def test_importance_weights_scale_the_loss_but_not_the_priority():
    learner = q_learner("vdn")
    batch = episode(learner, [5.0])
    batch.weights = torch.tensor([0.25])
    result = learner.update(batch, Clock())
    assert (result.metrics["loss"].item(), result.priorities.tolist()) == (0.25 * 9, [3])


def test_reward_statistics_count_each_reward_once_however_often_it_is_replayed():
    learner = q_learner("vdn standardise_rewards=True lr=0")
    learner.observe([Episode({"reward": np.array([[2.0], [6.0], [0.0]], np.float32)})])
    for _ in range(3):  # mean 4, deviation 2
        assert metrics(learner, episode(learner, [10.0]))["target_mean"] == pytest.approx(
            3, abs=1e-3
        )


def test_standardised_returns_bootstrap_on_the_raw_scale():
    learner = q_learner("vdn standardise_returns=True")
    moments = learner.returns.return_moments
    moments.count.fill_(1e12), moments.mean.fill_(10), moments.variance.fill_(4)
    raw = 1 + 0.5 * (6 * 2 + 10)
    assert metrics(learner, episode(learner, [1.0], "truncated"))["target_mean"] == pytest.approx(
        (raw - 10) / 2
    )


@pytest.mark.parametrize(("rule", "expected"), [(3, [4, 4, 1]), (0.5, [2.5, 1.75, 1.375])])
def test_hard_and_soft_targets(rule, expected):
    learner = q_learner(f"vdn lr=0 target_update_interval_or_tau={rule}")
    for n, value in enumerate(expected):
        metrics(learner, episode(learner, [0.0]), updates=n)
        assert learner.target_mac.agent.fc2.bias[0].item() == value


def test_a_loss_that_is_not_finite_is_named_and_never_reaches_the_weights():
    learner = q_learner("vdn")
    with pytest.raises(DivergedError, match="'loss' is not finite"):
        metrics(learner, episode(learner, [math.inf]))
    assert learner.mac.agent.fc2.bias.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "reward", "actions", "weight"),
    [
        ("ow_qmix", 9.0, [0, 0], 1),  # Q_tot = 2 is below y
        ("ow_qmix", 1.0, [0, 0], 0.1),
        ("cw_qmix", 9.0, [0, 0], 1),  # y is above Q*(û) = 5
        ("cw_qmix", 4.0, [0, 0], 0.1),
        ("cw_qmix", 1.0, [1, 1], 1),  # the greedy joint action
    ],
)
def test_weighted_qmix(name, reward, actions, weight):
    learner = q_learner(f"{name} mixer=vdn weighting_alpha=0.1")
    for mixer, value in ((learner.central_mixer, 7.0), (learner.target_central_mixer, 5.0)):
        constant(mixer.joint, value), constant(mixer.V, 0.0)
    found = metrics(learner, episode(learner, [reward], actions=[actions]))
    assert found["loss"] == pytest.approx(weight * (2 + sum(actions) - reward) ** 2)
    assert found["central_loss"] == (7 - reward) ** 2


@pytest.mark.parametrize(("joint", "optimal", "other"), [(6.0, 1, 9), (2.0, 9, 0)])
def test_qtran(joint, optimal, other):
    learner = q_learner("qtran opt_loss=1 nopt_min_loss=1")
    constant(learner.joint.Q, joint), constant(learner.joint.V, 1.0)
    constant(learner.target_joint.Q, 8.0)
    found = metrics(learner, episode(learner, [1.0], "truncated"))  # Q' is 2, and 4 at its best
    assert (found["loss"], found["opt_loss"], found["nopt_loss"]) == (
        (joint - 5) ** 2,
        optimal,
        other,
    )


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("qplex_weight_floor=0 qplex_margin=0", 2 * 2 + 3 * 2 + 0.75 + 3 * 2 * (1 - 2)),
        ("", 3 * 2 + 4 * 2 + 0.75 + 3 * (3 * (1 - 2) - 1)),
    ],
)
def test_qplex(words, value):
    learner = make(f"qplex qplex_heads=1 {words}")
    mixer, batch = learner.mixer, episode(learner, [0.0])
    constant(mixer.transform, 2.0, -3.0, 0.5, 0.25)
    constant(mixer.head_scales, -12.0), constant(mixer.agent_gates, 0.0, 0.0)
    constant(mixer.action_gates, 0.0, 0.0)  # so λ = 12 / 4
    values, actions = (
        torch.tensor([1.0, 2.0]).expand(1, 2, 2, 2),
        torch.tensor([0, 1]).expand(1, 2, 2),
    )
    context = MixerContext(batch, Extras(), None, actions, values, batch["avail_actions"])
    assert mixer(values[..., 0, :], context)[0, 0].item() == pytest.approx(value)


def rode(words=""):
    """Role 0 holds action 0 and role 1 action 1. Action values are (1, 2), role values (3, 5)."""
    learner = make(
        f"rode mixer=vdn role_mixer=vdn n_role_clusters=2 action_latent_dim=2 td_lambda=0 {words}"
    )
    for mac in (learner.mac, learner.target_mac):
        mac.roles.formed_at.zero_()
        for table in (mac.roles.embeddings, mac.roles.vectors, mac.roles.actions):
            table.copy_(torch.eye(2))
        constant(mac.agent, 1.0, 2.0, 1.0, 2.0), constant(mac.role_agent, 3.0, 5.0)
    return learner


@pytest.mark.parametrize(
    ("words", "next_value", "first_role_target"),
    [
        ("", 2 + 2, 2 + 4 + 0.5 * 10),  # role 1 is now the better
        ("reselect_roles=False discount_within_roles=True", 1 + 1, 2 + 0.5 * 4 + 0.25 * 10),
    ],
)
def test_rode_keeps_targets_within_a_role_and_sums_rewards_over_an_interval(
    words, next_value, first_role_target
):
    learner = rode(words)
    batch = episode(
        learner, [2.0, 4.0, 8.0], role_avail_actions=[[[1, 0]] * 2] * 3, roles_chosen=[1, 0, 1]
    )
    found = metrics(learner, batch)
    assert found["target_mean"] == pytest.approx(
        np.mean([2 + next_value / 2, 4 + next_value / 2, 8])
    )
    role_targets = np.array([first_role_target, 8])
    assert found["role_loss"] == pytest.approx(np.mean((6 - role_targets) ** 2))


def test_rode_leaves_out_steps_played_before_its_roles_were_formed():
    learner = rode()
    batch = episode(
        learner,
        [50.0, 8.0],
        roles=[[-1, -1], [0, 0]],
        role_avail_actions=[[[1, 1]] * 2, [[1, 0]] * 2],
        roles_chosen=[1, 1],
    )
    found = metrics(learner, batch)
    assert (found["target_mean"], found["role_target_mean"]) == (8, 8)


def policy_learner(words):
    """The policy is (1/4, 3/4)."""
    learner = make(f"{words} epochs=1 standardise_advantages=False standardise_returns=False")
    constant(learner.mac.agent, 0.0, math.log(3))
    return learner


@pytest.mark.parametrize(
    ("clip", "reward", "gain", "clipped"),
    [(0.2, 3.0, (0.5 + 1.2) / 2 * 2, 1), (0.2, -1.0, (0.8 + 1.5) / 2 * -2, 1), (None, 3.0, 2, 0)],
)
def test_ppo_objective(clip, reward, gain, clipped):
    learner = policy_learner(f"mappo eps_clip={clip} entropy_coef=0.1")
    constant(learner.critic, 1.0)
    old = math.log(0.5)  # so the ratios are 0.5 and 1.5
    found = metrics(learner, episode(learner, [reward], actions=[[0, 1]], log_probs=[[old, old]]))
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    assert found["pg_loss"] == pytest.approx(-gain - 0.1 * entropy)
    assert found["kl"] == pytest.approx(-(math.log(0.5) + math.log(1.5)) / 2)
    assert (found["critic_loss"], found["clip_fraction"]) == (4, clipped)


def test_generalised_advantages_and_explained_variance():
    learner = policy_learner("ippo td_lambda=0.5")
    constant(learner.critic, 2.0)
    estimates, found = learner.estimate(episode(learner, [1.0, 4.0], "truncated"))
    errors = [1 + 0.5 * 2 - 2, 4 + 0.5 * 2 - 2]
    assert estimates.advantages[0, :, 0].tolist() == [errors[0] + 0.25 * errors[1], errors[1]]
    assert found["explained_variance"] == 0  # a constant explains nothing


@pytest.mark.parametrize(
    ("words", "next_values"), [("", [4, 8]), ("expected_targets=True", [7, 7])]
)
def test_coma_bootstraps_from_the_action_taken_next(words, next_values):
    learner = policy_learner(f"coma td_lambda=0 {words}")
    constant(learner.critic, 4.0, 8.0)
    estimates, _ = learner.estimate(episode(learner, [1.0, 0.0], actions=[[0, 0], [0, 1]]))
    assert estimates.returns[0, 0].tolist() == pytest.approx([1 + v / 2 for v in next_values])


def test_comas_counterfactual_advantage():
    learner = policy_learner("coma critic_lr=0")
    constant(learner.critic, 4.0, 8.0)
    found = metrics(learner, episode(learner, [100.0], actions=[[0, 1]]))
    assert found["advantage_mean"] == pytest.approx(np.mean([4 - 7, 8 - 7]))
    assert found["critic_loss"] == np.mean([96**2, 92**2])


@pytest.mark.parametrize("name", ["coma", "poca"])
def test_a_counterfactual_baseline_sees_every_action_but_the_agents_own(name):
    learner = policy_learner(name)

    def baselines(actions):
        batch = episode(learner, [0.0], actions=[actions], obs=[[0.3, 0.7]])
        policy = learner.mac.distribution(learner.mac.unroll(batch).outputs, batch["avail_actions"])
        return learner.critic(batch, CriticContext(lambda: policy, None, Extras())).baselines[0, 0]

    before, after = baselines([0, 0]), baselines([1, 0])
    assert before[0] == after[0] and before[1] != after[1]


def test_poca_credits_an_agent_with_what_follows_its_death_and_ignores_the_dead():
    learner = policy_learner("poca td_lambda=1")
    alive = [[1, 1], [1, 0], [1, 0]]
    haunted = episode(learner, [0.0, 8.0], alive=alive, acts=alive, obs=[[0, 0], [0, 55.0]])
    plain = episode(learner, [0.0, 8.0], alive=alive, acts=alive)
    torch.testing.assert_close(*(learner.estimate(b)[0].advantages for b in (haunted, plain)))
    constant(learner.critic, 1.0)
    assert learner.estimate(plain)[0].advantages[0, 0, 1] == 0.5 * 8 - 1


def constant_critics(ensemble, *values):
    for critic, value in zip(ensemble.critics, values, strict=True):
        constant(critic, value)


@pytest.mark.parametrize(("words", "agents"), [("maddpg", 1), ("facmac mixer=vdn", 2)])
def test_twin_critics_trust_the_lower(words, agents):
    learner = make(f"{words} twin_critics=True critic_lr=0 reg=0.5", ActionSpec((), 1))
    constant_critics(learner.critic, 1.0, 2.0), constant_critics(learner.target_critic, 6.0, 4.0)
    constant(learner.mac.agent, 2.0)
    found = metrics(learner, episode(learner, [1.0], "truncated"))
    target = 1 + 0.5 * 4 * agents
    assert found["critic_loss"] == (agents - target) ** 2 + (2 * agents - target) ** 2
    assert found["pg_loss"] == 0.5 * 2**2 - agents


@pytest.mark.parametrize(("words", "penalty"), [("maddpg", 7.0), ("facmac mixer=vdn", 1.0)])
def test_facmac_penalises_no_logits(words, penalty):
    learner = make(f"{words} critic_lr=0", ActionSpec((2,), 1))
    constant_critics(learner.critic, 0.0)
    constant(learner.mac.agent, 2.0, 4.0, 1.0)
    assert metrics(learner, episode(learner, [1.0]))["pg_loss"] == pytest.approx(penalty / 1000)


def test_the_policy_waits_for_its_delay():
    learner = make("ddpg policy_delay=2")
    batch = episode(learner, [1.0])
    assert ["pg_loss" in metrics(learner, batch, updates=n) for n in range(3)] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(("share", "rises"), [(0.9, True), (0.5, False)])
def test_sacs_soft_target_and_temperature(share, rises):
    learner = make(f"isac temperature=2 target_entropy_share={share}")
    constant(learner.mac.agent, 0.0, math.log(3))  # its entropy is 0.81 of a uniform choice's
    constant_critics(learner.target_critic, 6.0, 4.0)
    found = metrics(learner, episode(learner, [1.0], "truncated"))
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    assert found["target_mean"] == pytest.approx(1 + 0.5 * (4 + 2 * entropy))
    assert (found["temperature"] > 2) == rises


@pytest.mark.parametrize(("floor", "expected"), [(0, 0.5), (0.1, 0.05)])
def test_advantages_that_differ_by_less_than_the_floor_stay_small(floor, expected):
    learner = make(f"ia2c td_lambda=0 standardise_returns=False advantage_floor={floor}")
    constant(learner.critic, 0.0)
    seen = []
    learner.train_policy = lambda batch, estimates: seen.append(estimates.advantages) or {}
    learner.update(episode(learner, [0.0, 0.0, 0.0, 0.0, 0.025]), Clock())
    assert seen[0][0, 0, 0] == pytest.approx(-expected, rel=1e-4)  # mean 0.005, deviation 0.01


@pytest.mark.parametrize(("words", "share"), [("", 1), ("greedy_targets=False", 0.75)])
def test_maddpgs_target_policy_takes_its_likeliest_action(words, share):
    learner, rows = make(f"maddpg {words}"), (2000, 1, 2)
    logits = torch.tensor([0.0, math.log(3)]).expand(*rows, 2)
    policy = learner.mac.distribution(logits, torch.ones(*rows, 2, dtype=torch.bool))
    drawn, *_ = learner.draw_target(policy, torch.ones(rows, dtype=torch.bool))
    assert drawn[..., 1].mean().item() == pytest.approx(share, abs=0.02)
