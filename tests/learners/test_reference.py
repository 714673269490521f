"""QMIX computes what EPyMARL computes."""

import numpy as np
import pytest
import torch

from marl import ActionSpec, EnvSpec, EpisodeBatch, Sensor
from marl.core.clock import Clock
from marl.core.scheme import team_layout
from marl.learners.q_learner import team_value
from tests.running import ROOT, configure

DATA = ROOT / "tests/data/qmix_update"
SPEC = EnvSpec(3, (Sensor("obs", (6,)),), ActionSpec((5,)), (Sensor("state", (9,)),))
SETTINGS = (
    "config=qmix env=two_step hidden_dim=16 obs_last_action=True obs_agent_id=True "
    "mixing_embed_dim=8 hypernet_layers=2 hypernet_embed=16 double_q=True gamma=0.99 td_lambda=0 "
    "optimizer=adam lr=5e-4 grad_norm_clip=10 target_update_interval_or_tau=200"
)


@pytest.fixture
def reference():
    return dict(np.load(DATA / "batch.npz"))


@pytest.fixture
def learner():
    settings = configure(SETTINGS).settings
    learner = settings.learner.build(settings.mac.build(SPEC))
    learner.mac.agent.load_state_dict(torch.load(DATA / "agent.th", weights_only=True))
    learner.mixer.load_state_dict(torch.load(DATA / "mixer.th", weights_only=True))
    learner.start_from_loaded_weights()
    return learner


@pytest.fixture
def batch(reference):
    layout = team_layout(SPEC)
    batch = EpisodeBatch(layout.scheme, layout.groups, 4, 8, layout.preprocess)
    for i, length in enumerate(reference["lengths"].tolist()):
        seen = {
            name: reference[name][i, : length + 1] for name in ("obs", "state", "avail_actions")
        }
        everyone = np.ones((length + 1, 3))
        batch.update({**seen, "alive": everyone, "acts": everyone}, i, slice(length + 1))
        batch.update(
            {name: reference[name][i, :length] for name in ("actions", "reward")}, i, slice(length)
        )
        batch.update({"terminated": [True]}, i, length - 1)
    return batch


def test_values(learner, batch, reference):
    with torch.no_grad():
        agents = learner.mac.unroll(batch)
        q_tot = team_value(
            learner.mixer, batch, agents, batch["actions"][..., 0], batch["avail_actions"]
        )
    rows, steps = batch["filled"][..., 0], batch.real_steps[..., 0]
    np.testing.assert_allclose(
        agents.outputs[rows], reference["expected_q"][rows], atol=1e-5, rtol=0
    )
    np.testing.assert_allclose(
        q_tot[:, :-1, 0][steps], reference["expected_q_tot"][steps], atol=1e-5, rtol=0
    )


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)],
)
def test_losses_and_gradient_norms_of_five_updates(learner, batch, reference, device):
    learner.to(torch.device(device))
    results = [learner.update(batch.to(device), Clock(updates=n)).metrics for n in range(5)]
    for name in ("loss", "grad_norm"):
        found = [metrics[name].item() for metrics in results]
        np.testing.assert_allclose(found, reference[f"expected_{name}"], atol=1e-5, rtol=0)
