"""One agent's part of a controller whose agents have weights of their own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor, nn

from marl.controllers.base import START_PREFIX
from marl.controllers.network import NetworkController
from marl.core.batch import EpisodeBatch
from marl.core.errors import SettingError
from marl.core.scheme import Layout
from marl.nets.encoders import PerAgent
from marl.nets.layers import GRU, Linear

C = TypeVar("C", bound=NetworkController)


def reduced_to_one(team: C) -> C:
    """Makes ``team``, which should be a copy, the controller of its first agent alone."""
    if team.spec.n_agents > 1:
        _keep_first(team, "mac")
    team.spec = replace(team.spec, n_agents=1)
    return team


def weights_of(team: nn.Module, agent: int) -> Iterator[Tensor]:
    """Views of one agent's weights, in the order of a reduced controller's ``parameters``."""
    if isinstance(team, NetworkController) and team.spec.n_agents == 1:
        yield from (weight.data for weight in team.parameters())
    elif isinstance(team, PerAgent):
        yield from (weight.data for weight in team.copies[agent].parameters())
    else:
        yield from (stacked.data[agent] for stacked in team.parameters(recurse=False))
        for child in team.children():
            yield from weights_of(child, agent)


def batch_of(batch: EpisodeBatch, agent: int) -> EpisodeBatch:
    """As if that agent were the whole team. It keeps the agents' fields and the first memory."""
    layout, data = batch.layout, {"filled": batch["filled"]}
    for name, field in layout.scheme.items():
        if field.get("group") == "agents" or name.startswith(START_PREFIX):
            axis = 1 if field.get("episode_const") else 2
            data[name] = torch.narrow_copy(batch[name], axis, agent, 1)
    scheme = {name: field for name, field in layout.scheme.items() if name in data}
    own = EpisodeBatch.of(Layout(scheme, {"agents": 1}, layout.preprocess), data)
    own.keeps_length = batch.keeps_length
    return own


def _keep_first(module: nn.Module, path: str) -> None:
    if isinstance(module, PerAgent):
        module.copies = module.copies[:1]
        return
    is_stacked = isinstance(module, NetworkController)
    if isinstance(module, Linear | GRU):
        is_stacked, module.copies = module.copies > 1, 1
    for name, weight in module.named_parameters(recurse=False):
        if not is_stacked:
            raise SettingError(
                "agent",
                f"{path}.{name} can't be trained for one agent alone. Build the network from "
                "marl.Linear and marl.GRU, with sizes.copies.",
            )
        weight.data = weight.data[0].clone()
    for name, child in module.named_children():
        _keep_first(child, f"{path}.{name}")
