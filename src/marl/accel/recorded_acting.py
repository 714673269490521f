"""``act_on_gpu``: the copy that acts hands its networks' inputs to those that are trained.

It still chooses the actions itself, on the CPU, with the run's own random numbers.
"""

from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from marl.accel import recorded
from marl.accel.stand_in import place
from marl.accel.witness import Replacement
from marl.controllers.network import NetworkController
from marl.core.errors import SettingError


def attach(copy: object, trained: object) -> None:
    if not (isinstance(copy, NetworkController) and isinstance(trained, NetworkController)):
        raise SettingError("act_on_gpu", f"a {type(copy).__name__} has no agent network to record.")
    for own, twin in ((copy.encoder, trained.encoder), (copy.agent, trained.agent)):
        if any(True for _ in twin.parameters()):  # joining vectors is not worth the way
            place(Elsewhere(own, twin))


class Elsewhere(Replacement):
    """A module's ``forward``, by its twin, on rows that are padded to a bucket."""

    def __init__(self, owner: nn.Module, twin: nn.Module) -> None:
        self.owner, self.name, self._twin = owner, "forward", twin

    def __call__(self, *arguments: Any) -> Any:
        twin, count = self._twin, len(tree_leaves(arguments)[0])
        device = next(twin.parameters()).device
        sent = tree_map_only(Tensor, lambda x: x.to(device), recorded.padded(arguments, count))
        result = recorded.replay(type(twin).forward, device, twin, *sent)
        return tree_map_only(Tensor, lambda x: x[:count].cpu(), result)
