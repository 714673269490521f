"""Our steps are those of torch.optim after torch's own clipping."""

import copy

import pytest
import torch
from torch import nn

from marl import Optimiser, OptimiserSettings
from marl.nets.layers import mlp


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("kind", ["adam", "rmsprop"])
@pytest.mark.parametrize("decay", [0, 0.1])
def test_it_steps_as_torch_optim_does(kind, decay, device):
    torch.manual_seed(0)
    ours = nn.ModuleList([mlp([3, 8, 1]), mlp([3, 1])]).to(device)
    theirs = copy.deepcopy(ours)
    optimiser = Optimiser(OptimiserSettings(kind, 0.01, decay, grad_norm_clip=2), [ours])
    reference = {
        "adam": torch.optim.Adam(theirs.parameters(), 0.01, weight_decay=decay),
        "rmsprop": torch.optim.RMSprop(theirs.parameters(), 0.01, 0.99, 1e-5, decay),
    }[kind]
    norms = []
    for step in range(12):
        x, used = torch.randn(4, 3, device=device) * (1 + step), 1 + step % 2  # one net sits out
        norms.append(optimiser.step({"loss": sum(net(x).mean() for net in ours[:used])}))
        reference.zero_grad()
        sum(net(x).mean() for net in theirs[:used]).backward()
        torch.testing.assert_close(norms[-1], nn.utils.clip_grad_norm_(theirs.parameters(), 2))
        reference.step()
    assert min(norms) < 2 < max(norms)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_moments_of_another_network_are_refused():
    small, large = mlp([3, 1]), mlp([4, 1])
    optimiser = Optimiser(OptimiserSettings(), [small])
    optimiser.step({"loss": small(torch.ones(3)).sum()})
    with pytest.raises(ValueError, match="another network"):
        Optimiser(OptimiserSettings(), [large]).load_state_dict(optimiser.state_dict())
