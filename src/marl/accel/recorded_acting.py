"""``act_on_gpu``: the copy that acts hands its networks' inputs to those that are trained.

It still chooses the actions itself, on the CPU, with the run's own random numbers.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from marl.accel import recorded
from marl.accel.stand_in import place
from marl.accel.witness import Replacement
from marl.controllers.network import NetworkController
from marl.core.errors import SettingError


def attach(copy: object, trained: object, readings_too: bool) -> None:
    if not (isinstance(copy, NetworkController) and isinstance(trained, NetworkController)):
        raise SettingError("act_on_gpu", f"a {type(copy).__name__} has no agent network to record.")
    for own, twin in ((copy.encoder, trained.encoder), (copy.agent, trained.agent)):
        if any(True for _ in twin.parameters()):  # joining vectors is not worth the way
            place(Elsewhere(own, "forward", twin))
    for name in ("step", "step_inputs") if readings_too else ():
        if name in vars(copy):
            raise SettingError("env_on_gpu", f"the controller's {name} has been replaced.")
        place(WithTheReadings(copy, name, trained))


class Elsewhere(Replacement):
    """A module's method, by its twin, on rows that are padded to a bucket."""

    def __init__(self, owner: nn.Module, name: str, twin: nn.Module) -> None:
        self.owner, self.name, self._twin = owner, name, twin

    def __call__(self, *arguments: Any) -> Any:
        twin, count = self._twin, len(tree_leaves(arguments)[0])
        device = next(twin.parameters()).device
        sent = tree_map_only(Tensor, lambda x: x.to(device), recorded.padded(arguments, count))
        result = recorded.replay(getattr(type(twin), self.name), device, twin, *sent)
        return tree_map_only(Tensor, lambda x: x[:count].cpu(), result)


class WithTheReadings(Elsewhere):
    """Under ``env_on_gpu`` the masks and the memory go to the readings, and not the other way."""

    def __call__(self, *arguments: Any) -> Any:
        return super().__call__(*tree_map_only(np.ndarray, torch.from_numpy, arguments))
