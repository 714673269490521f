"""Curiosity, RND and GAIL: what they pay for, against worked numbers and cases with one answer."""

import math

import pytest
import torch
from torch import nn

import marl
from marl.core.scheme import team_layout
from marl.learners.signals.curiosity import Curiosity
from marl.learners.signals.decisions import transitions_of
from marl.learners.signals.rnd import RND
from marl.learners.signals.settings import SignalSettings
from tests.learners.test_paper_settings import Constant, learner_and_batch

SPEC = marl.EnvSpec(3, (marl.Sensor("obs", (1,)),), marl.ActionSpec((2,), 1))


def worked_batch(common_reward=True, ending="terminated"):
    """Each reads its row's number. Agent 1 waits at odd rows; 2 is dead at row 2, and returns."""
    layout = team_layout(SPEC, common_reward)
    batch = marl.EpisodeBatch(layout.scheme, layout.groups, 1, 5, layout.preprocess)
    alive = torch.tensor([[1, 1, 1], [1, 1, 1], [1, 1, 0], [1, 1, 1]])
    acts = torch.tensor([[1, 1, 1], [1, 0, 1], [1, 1, 0], [1, 0, 1]])
    rows = {"alive": alive, "acts": acts, "obs": alive * torch.arange(4)[:, None]}
    batch.update(rows | ({ending: [0, 0, 1, 0]} if ending else {}), ts=slice(4))
    return batch


@pytest.mark.parametrize(
    ("ending", "pairs"),
    [
        ("terminated", [(0, 1), (0, 2), (0, 1), (1, 2), (2, 3), (2, 3)]),
        (None, [(0, 1), (0, 2), (0, 1), (1, 2), (2, 3)]),  # cut while agent 1 waits
    ],
)
def test_an_outcome_is_what_the_agent_next_saw_and_a_death_has_none(ending, pairs):
    _, found = transitions_of(worked_batch(ending=ending), SPEC)
    assert torch.cat([found["obs"], found["next_obs"]], 1).tolist() == [[*p] for p in pairs]


def test_rnd_pays_its_squared_error_less_the_batchs_mean():
    rnd = RND(SignalSettings(rnd_strength=0.5), SPEC)
    rnd.predictor, rnd.target = rnd.predictor[0], nn.Sequential(rnd.target[0], nn.Hardtanh(-1, 0))
    # The error is now the next reading, whose squares are 1, 4, 1, 4, 9 and 9.
    squares = torch.tensor([[1, 4, 1], [4, 0, 0], [9, 9, 0], [0, 0, 0]])
    each = 0.5 * (squares - 28 / 6) * (squares > 0)
    torch.testing.assert_close(rnd.of(worked_batch(common_reward=False))[0], each)
    torch.testing.assert_close(rnd.of(worked_batch())[0], each.mean(1, keepdim=True))
    assert rnd.latest_reward == pytest.approx(14 / 6)


def test_curiositys_losses_and_its_cap():
    curiosity = Curiosity(SignalSettings(curiosity_strength=0.25, curiosity_hidden_dim=1), SPEC)
    curiosity.features = curiosity.features[0]
    for model in (curiosity.forward_model, curiosity.inverse_model):
        nn.init.zeros_(model[-1].weight), nn.init.zeros_(model[-1].bias)
    action = torch.tensor([[1, 0, 0.5], [0, 1, -0.5]])
    steps = {"obs": torch.zeros(2, 1), "next_obs": torch.tensor([[1.0], [3.0]]), "action": action}
    assert curiosity.worth(steps).tolist() == [0.5, 4]  # 4.5 would be paid more than 1
    assert curiosity.loss(steps)[0].item() == pytest.approx(0.2 * 2.5 + 0.8 * (math.log(2) + 0.25))


@pytest.mark.parametrize("kind", [RND, Curiosity])
def test_what_is_often_seen_loses_its_worth(kind):
    torch.manual_seed(1)
    keys = {"strength": 0.01, "lr": 0.003, "hidden_dim": 16}
    signal = kind(SignalSettings(**{f"{kind.name}_{k}": x for k, x in keys.items()}), SPEC)
    (batch := worked_batch())["obs"].div_(3)
    seen = signal.select(batch)[1]
    first = signal.worth(seen).mean()
    for _ in range(100):
        signal.update(batch)
    assert signal.worth(seen).mean() < first / 10
    assert (
        signal.worth(seen | {"next_obs": -seen["next_obs"]}).mean() > 5 * signal.worth(seen).mean()
    )


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_the_targets_hold_every_signal_and_the_bonus(backend):
    words = f"config=iql gamma=0 common_reward=False backend={backend} extrinsic_strength=2"
    words += f" rnd_strength=3 curiosity_strength=1 reward_bonus={__name__}:{Constant.__name__}"
    learner, batch = learner_and_batch(words)
    signals, mask = learner.returns.signals, batch.decision_mask
    paid = signals.rnd.of(batch) + signals.curiosity.of(batch)
    values = learner.mac.unroll(batch).outputs.gather(-1, batch["actions"])[:, :-1, :, 0]
    errors = (2 * batch["reward"][:, :-1] + paid + 7 - values)[mask]
    metrics = learner.learn(batch, marl.Clock()).metrics
    assert paid.abs().mean() > 0.1
    assert metrics["loss"].item() == pytest.approx(errors.square().mean().item(), rel=1e-4)
    assert metrics["bonus_mean"] == 7 and metrics["rnd_reward"] > 0 < metrics["curiosity_reward"]
    assert backend == "torch" or learner.update.kernel()


def test_a_batch_in_which_nobody_decides_pays_nothing():
    batch, rnd = worked_batch(), RND(SignalSettings(rnd_strength=1), SPEC)
    batch["acts"][:] = False
    assert not rnd.of(batch).any() and not rnd.update(batch)
