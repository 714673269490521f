"""Fused losses agree with the learners' own code, and give way to it when they must."""

import copy
from functools import partial
from operator import attrgetter

import pytest
import torch

from marl import ActorCriticLearner, Clock
from marl.accel.cpu import shares
from marl.core.errors import DivergedError
from tests.learners.test_every_preset import next_batch
from tests.running import CHAOS, parts_of

SMALL = f"{CHAOS} hidden_dim=12 critic_hidden_dim=12 batch_size_run=3 batch_size=7"
COMPILED = [
    "iql",
    "iql td_lambda=0.7 common_reward=False standardise_rewards=True use_rnn=False",
    "vdn double_q=False td_lambda=1 bootstrap_on_truncation=False",
    "qmix td_lambda=0.5 window=3 burn_in=2 standardise_observations=True",
    "qmix prioritised_replay=True hypernet_layers=1 env_args.actions=branched",
    "ia2c common_reward=False use_rnn=False",
    "mappo eps_clip=0.01 entropy_coef=0.5 target_kl=1e-3",
    "mappo learner=tests.accel.test_losses:OwnLoop",
    "mappo env_args.actions=branched standardise_observations=True",
    "mappo critic_use_rnn=True obs_individual_obs=True n_minibatches=2 rollout_steps=20",
]


class OwnLoop(ActorCriticLearner):
    """It gets the kernel of each loss, but not that of the whole update."""

    def train_policy(self, batch, estimates):
        return super().train_policy(batch, estimates)


def fused(learner):
    names = [
        name for name in ("action_loss", "policy_loss", "critic_loss") if name in vars(learner)
    ]
    return all(vars(learner)[name].kernel() for name in names)


def outcome(learner, batch, n_updates=3):
    """Several updates, so that the targets and the old policy differ from the networks."""
    torch.manual_seed(0)
    results = [learner.update(batch, Clock(updates=n)) for n in range(n_updates)]
    weights = torch.nn.ModuleList(learner.networks().values()).parameters()
    return [(r.metrics, r.priorities) for r in results], [weight.grad for weight in weights]


@pytest.mark.parametrize(
    "splitting",
    [[], ["WORTH_SPLITTING"], ["WORTH_SPLITTING", "WORK_OF_A_SHARE", "FEWEST_SEQUENCES"]],
    ids=["whole", "halves", "many"],
)
@pytest.mark.parametrize("words", COMPILED)
def test_metrics_priorities_and_gradients(words, splitting, monkeypatch):
    monkeypatch.setattr(shares, "WORTH_SPLITTING", 10**12)
    for name in splitting:
        monkeypatch.setattr(shares, name, 1)
    with parts_of(f"{SMALL} config={words} lr=0.01") as parts:
        batch, learner = next_batch(parts, Clock()), parts.learner
    if batch.weights is not None:
        batch.weights = torch.linspace(0.1, 1, len(batch))
    with parts_of(f"{SMALL} config={words} lr=0.01 backend=torch") as parts:
        parts.learner.load_state_dict(copy.deepcopy(learner.state_dict()))
        expected = outcome(parts.learner, batch)
    assert fused(learner)
    torch.testing.assert_close(outcome(learner, batch), expected, atol=1e-5, rtol=1e-3)


def hook(module):
    module.register_forward_hook(lambda *_: None)


def add_dropout(encoder):
    encoder.parts[0] = torch.nn.Dropout()


def replace(method):
    return lambda part: setattr(part, method, partial(getattr(part, method)))


def add_weight(network):
    network.first_memory = torch.nn.Parameter(torch.zeros(1))


@pytest.mark.parametrize(
    ("words", "part", "change"),
    [
        ("qmix standardise_returns=True", "mac", id),
        ("qmix env_args.rich=True", "mac", id),
        ("qmix_ns", "mac", id),
        ("qplex", "mac", id),
        ("qmix", "mac.agent.rnn", hook),
        ("qmix", "target_mac.agent", hook),
        ("qmix", "mixer.V", hook),
        ("vdn", "target_mixer", hook),
        ("qmix", "mac.encoder", add_dropout),
        ("qmix", "mixer.state", add_dropout),
        ("qmix", "mac", replace("unroll")),
        ("qmix", "mixer", replace("forward")),
        ("qmix", "returns", replace("td_lambda")),
        ("qmix", "mac", add_weight),
        ("qmix huber_delta=1", "mac", id),
        ("mappo value_clip=1", "mac", id),
        ("mappo env_args.actions=mixed", "mac", id),
        ("mappo agent=tarmac", "mac", id),
        ("poca", "mac", id),
        ("mappo", "mac.agent", hook),
        ("mappo", "critic", hook),
        ("mappo", "mac.encoder", add_dropout),
        ("mappo", "critic.inputs", add_dropout),
        ("mappo", "critic", add_weight),
    ],
)
def test_anything_else_is_left_to_the_learner(words, part, change):
    with parts_of(f"{SMALL} config={words}") as parts:
        learner = parts.learner
    assert change is id or fused(learner)
    change(attrgetter(part)(learner))
    assert not fused(learner)


@pytest.mark.parametrize("preset", ["qmix", "mappo"])
def test_a_hook_on_a_weight_is_called(preset):
    with parts_of(f"{SMALL} config={preset}") as parts:
        batch, head = next_batch(parts, Clock()), parts.learner.mac.agent.fc2
        head.weight.register_hook(torch.zeros_like)
        before = copy.deepcopy(head)
        parts.learner.update(batch, Clock())
    assert fused(parts.learner)
    assert head.weight.equal(before.weight) and not head.bias.equal(before.bias)


def test_nan_in_a_target_value_stops_the_run():
    with parts_of(f"{SMALL} config=vdn double_q=False") as parts:
        batch = next_batch(parts, Clock())
        parts.learner.target_mac.agent.fc2.bias[1] = torch.nan
        with pytest.raises(DivergedError):
            parts.learner.update(batch, Clock())


@pytest.mark.parametrize("preset", ["qmix", "mappo"])
def test_a_layer_that_is_frozen_later_stays_as_it_is(preset):
    with parts_of(f"{SMALL} config={preset}") as parts:
        batch, agent = next_batch(parts, Clock()), parts.learner.mac.agent
        agent.fc1.requires_grad_(False)
        before = copy.deepcopy(agent)
        parts.learner.update(batch, Clock())
    assert agent.fc1.weight.equal(before.fc1.weight)
    assert not agent.fc2.weight.equal(before.fc2.weight)


def test_an_action_out_of_range_is_refused():
    with parts_of(f"{SMALL} config=qmix obs_last_action=False") as parts:
        batch = next_batch(parts, Clock())
        batch["actions"][:] = 99
        with pytest.raises(ValueError, match="action that the agents don't have"):
            parts.learner.update(batch, Clock())
