"""The settings that papers use, each against worked numbers or torch's own."""

import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

import marl
from marl.core.errors import ConfigError
from marl.learners.actor_critic import Estimates
from marl.learners.returns import squared
from marl.nets.layers import mlp
from tests.learners.test_every_preset import next_batch
from tests.running import CHAOS, Run, configure, parts_of

SMALL = f"{CHAOS} hidden_dim=8 critic_hidden_dim=8 batch_size=4 batch_size_run=2 prefill_steps=0"


def learner_and_batch(words):
    with parts_of(f"{SMALL} {words}") as parts:
        return parts.learner, next_batch(parts, marl.Clock())


@pytest.mark.parametrize(
    ("words", "kind", "arguments"),
    [
        ("optimizer=AdamW weight_decay=0.1", torch.optim.AdamW, {"weight_decay": 0.1}),
        ("optimizer_args.eps=1e-1", torch.optim.Adam, {"eps": 0.1}),
        (
            "optimizer=radam optimizer_args.betas=[0.5,0.9]",
            torch.optim.RAdam,
            {"betas": (0.5, 0.9)},
        ),
        (
            "optimizer=torch.optim:SGD optimizer_args.momentum=0.9",
            torch.optim.SGD,
            {"momentum": 0.9},
        ),
    ],
)
def test_any_optimiser_steps_as_torchs_and_resumes(words, kind, arguments):
    settings = configure(f"config=qmix {CHAOS} lr=0.01 {words}").settings.learner.settings.optimiser
    theirs = copy.deepcopy(ours := mlp([3, 4, 1]))
    optimiser, reference = (
        marl.Optimiser(settings, [ours]),
        kind(theirs.parameters(), 0.01, **arguments),
    )
    for x in torch.randn(8, 5, 3):
        optimiser.step({"loss": ours(x).mean()})
        reference.zero_grad()
        theirs(x).mean().backward()
        reference.step()
        state, optimiser = optimiser.state_dict(), marl.Optimiser(settings, [ours])
        optimiser.load_state_dict(state)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("optimizer=adamm", "Did you mean 'adam"),
        ("optimizer=lbfgs", "closure"),
        ("optimizer=sgd optimizer_args.eps=1", "SGD refuses.*eps"),
        ("optimizer=rprop weight_decay=1", "Rprop refuses.*weight_decay"),
        ("optimizer_args.lr=1", "set lr as a key"),
    ],
)
def test_an_optimiser_that_cant_be_is_refused(words, said):
    with pytest.raises(ConfigError, match=said):
        learner_and_batch(f"config=qmix {words}")


def test_rmsprops_epsilon_is_not_taken_for_adams_in_silence():
    assert "optimizer_args.eps" in str(configure(f"config=qmix {CHAOS} optim_eps=0.1").notices)
    assert not configure(f"config=qmix {CHAOS} optim_eps=0.1 optimizer=rmsprop").notices


@pytest.mark.parametrize(
    ("words", "left"),
    [("t_max=1000", 0.75), ("anneal_time=500", 0.5), ("anneal_time=750 anneal_shape=cosine", 0.75)],
)
def test_schedules(words, left):
    words += " lr=0.01 critic_lr=0.1 lr_finish=0 entropy_coef_finish=0 eps_clip_finish=0.1"
    learner, batch = learner_and_batch(f"config=mappo {words}")
    learner.learn(batch, marl.Clock(t_env=250))
    rates = [o.torch.param_groups[0]["lr"] for o in (learner.optimiser, learner.critic_optimiser)]
    assert rates == pytest.approx([0.01 * left, 0.1 * left])
    assert learner.entropy_weight() == pytest.approx(0.01 * left)
    assert learner.clip_range() == pytest.approx(0.1 + 0.1 * left)


def test_huber():
    errors = torch.tensor([-3.0, 0.5, 2.0], requires_grad=True)
    losses = squared(errors, huber_delta=1)
    assert losses.tolist() == [5, 0.25, 3]
    assert torch.autograd.grad(losses.sum(), errors)[0].tolist() == [-2, 1, 2]


@pytest.mark.parametrize(
    ("preset", "name"),
    [(p, "loss") for p in ("iql", "qtran", "ow_qmix")]
    + [(p, "critic_loss") for p in ("mappo", "masac")],
)
def test_every_learner_of_values_heeds_huber_delta(preset, name):
    learner, batch = learner_and_batch(f"config={preset} huber_delta=1e-6")
    assert 0 < learner.learn(batch, marl.Clock()).metrics[name] < 1e-4


@pytest.mark.parametrize(("old", "loss"), [(0.9, 4), (0, 2.8**2), (2, 4)])
def test_value_clipping(old, loss):
    """V = 1 and G = 3. From an old value of 0, it gets no credit beyond 0.2."""
    learner, batch = learner_and_batch("config=mappo value_clip=0.2")
    head = learner.critic.body.fc2
    nn.init.zeros_(head.weight), nn.init.ones_(head.bias)
    ones = torch.ones_like(batch.step_mask, dtype=torch.float32)
    estimates = Estimates(3 * ones, ones, None, (old * ones,))
    assert learner.critic_loss(batch, estimates).terms["critic_loss"].item() == pytest.approx(loss)


@pytest.mark.parametrize(("target", "steps"), [(1e-6, 2), (1e6, 6)])
def test_a_target_kl_ends_the_policys_passes_only(target, steps):
    learner, batch = learner_and_batch(f"config=mappo epochs=6 lr=0.01 target_kl={target}")
    learner.learn(batch, marl.Clock())
    optimisers = learner.optimiser, learner.critic_optimiser
    assert [o.state_dict()["state"][0]["step"] for o in optimisers] == [steps, 6]


@pytest.mark.parametrize("preset", ["mappo", "mappo_ns"])
def test_layers_norms_and_orthogonal_weights(preset):
    words = "agent_layers=3 critic_layers=4 layer_norm=True orthogonal_init=True"
    learner, batch = learner_and_batch(f"config={preset} {words}")
    for network, count, gain in ((learner.mac.agent, 3, 0.01), (learner.critic.body, 4, 1)):
        assert sum(isinstance(m, nn.LayerNorm) for m in network.modules()) == count
        *hidden, last = (m for m in network.modules() if isinstance(m, marl.Linear))
        for layer, expected in [*((layer, 2**0.5) for layer in hidden), (last, gain)]:
            values = torch.linalg.svdvals(layer.weight)
            assert values.allclose(torch.tensor(float(expected)), rtol=1e-3)
            assert not layer.bias.any()
    assert learner.learn(batch, marl.Clock()).metrics["grad_norm"] > 0


class Constant(marl.RewardBonus):
    def forward(self, batch):
        return torch.full_like(batch.step_mask, 7, dtype=torch.float32)

    def update(self, batch):
        return {"bonus_batches": 1}


class ForEachAgent(marl.RewardBonus):
    def forward(self, batch):
        return batch.decision_mask.float()


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_bonus_is_added_after_rewards_are_standardised(backend):
    words = f"config=qmix gamma=0 standardise_rewards=True backend={backend}"
    targets = []
    for bonus in ("None", f"{__name__}:Constant"):
        learner, batch = learner_and_batch(f"{words} reward_bonus={bonus}")
        targets.append((metrics := learner.learn(batch, marl.Clock()).metrics)["target_mean"])
    assert float(targets[1] - targets[0]) == pytest.approx(7)
    assert (metrics["bonus_mean"], metrics["bonus_batches"]) == (7, 1)


def test_a_bonus_for_each_agent_needs_a_reward_for_each():
    words = f"config=ippo reward_bonus={__name__}:ForEachAgent"
    learner, batch = learner_and_batch(f"{words} common_reward=False")
    assert learner.learn(batch, marl.Clock()).metrics["bonus_mean"] > 0
    learner, batch = learner_and_batch(words)
    with pytest.raises(ConfigError, match="common_reward=False"):
        learner.learn(batch, marl.Clock())


class CountingFeed(marl.ReplayFeed):
    def metrics(self):
        return {"held": self.buffer.episodes_in_buffer}


def test_a_feed_of_ones_own(tmp_path):
    run = Run(f"config=vdn {SMALL} feed={__name__}:CountingFeed buffer_size=5 t_max=200", tmp_path)
    assert run.latest["held"] == 5 and run.latest["updates"] > 0


def test_every_module_is_in_training_mode_for_an_update_and_only_then():
    learner, batch = learner_and_batch("config=qmix")
    seen = {}
    for name in ("mac", "target_mac"):
        layer = getattr(learner, name).agent.fc1
        layer.register_forward_hook(lambda m, *_, name=name: seen.update({name: m.training}))
    learner.learn(batch, marl.Clock())
    assert seen == {"mac": True, "target_mac": False}
    assert not any(module.training for module in learner.mac.modules())


def test_a_rate_that_a_scheduler_has_set_survives_and_new_settings_are_followed():
    net, settings = mlp([3, 1]), marl.OptimiserSettings(lr=0.1)
    first, second = (marl.Optimiser(settings, [net]) for _ in range(2))
    first.step({"loss": net(torch.ones(3)).sum()})
    torch.optim.lr_scheduler.ExponentialLR(first.torch, 0.5).step()
    second.load_state_dict(first.state_dict())
    second.settings = replace(settings, weight_decay=0.3)
    second.step({"loss": net(torch.ones(3)).sum()})
    assert [second.torch.param_groups[0][k] for k in ("lr", "weight_decay")] == [0.05, 0.3]


def test_a_warm_up_from_zero_reaches_the_critic_too():
    learner, batch = learner_and_batch("config=mappo lr=0 lr_finish=0.01 anneal_time=100")
    learner.learn(batch, marl.Clock(t_env=50))
    assert learner.critic_optimiser.torch.param_groups[0]["lr"] == 0.005


class Helper:
    def __init__(self, settings):
        self.optimiser = marl.Optimiser(settings, [nn.Linear(1, 1)])


class SelfSaving(Helper):
    def state_dict(self):
        return self.optimiser.state_dict()

    def load_state_dict(self, state):
        self.optimiser.load_state_dict(state)


class Curiosity(marl.RewardBonus):
    Settings = marl.OptimiserSettings

    def __init__(self, settings, spec):
        super().__init__(settings, spec)
        self.net = nn.Linear(1, 1)
        self.optimiser = marl.Optimiser(settings, [self.net])

    def forward(self, batch):
        return torch.zeros_like(batch["reward"][:, :-1])

    def update(self, batch):
        self.optimiser.step({"curiosity_loss": self.net(torch.ones(1)).sum()})
        return {}


def test_optimisers_anneal_wherever_the_learner_keeps_them(monkeypatch):
    words = f"config=vdn reward_bonus={__name__}:Curiosity lr=0.02 lr_finish=0 anneal_time=100"
    learner, batch = learner_and_batch(words)
    settings = learner.settings.optimiser
    learner.helpers = {"both": [Helper(settings), SelfSaving(settings)]}
    learner.learn(batch, marl.Clock(t_env=50))
    assert learner.returns.bonus.optimiser.torch.param_groups[0]["lr"] == 0.01
    assert [one.optimiser.anneal_progress for one in learner.helpers["both"]] == [0.5, 0.5]

    monkeypatch.delattr("marl.core.holdings.walk")  # it is too slow for each update
    learner.optimiser = marl.Optimiser(settings, [learner.mac])
    learner.helpers["late"] = marl.Optimiser(settings, [learner.mac])
    learner.learn(batch, marl.Clock(t_env=75))
    assert learner.helpers["late"].anneal_progress == 0.75
    assert learner.optimiser.torch.param_groups[0]["lr"] == pytest.approx(0.005)
