"""The controller of value-based methods."""

from dataclasses import dataclass

import numpy as np
import torch

from marl.controllers.base import Decision, Memory, Situation
from marl.controllers.joint import JointActions
from marl.controllers.network import NetworkController, NetworkSettings
from marl.controllers.selectors import Selector
from marl.core.catalog import SELECTORS
from marl.core.settings import Part, group, part
from marl.core.specs import EnvSpec
from marl.envs.contract import Actions, View
from marl.moved import takes_occasion


@dataclass(frozen=True)
class ValueSettings:
    action_selector: Part[Selector] = part(SELECTORS, "epsilon_greedy", "How to explore.")
    network: NetworkSettings = group(NetworkSettings)


class ValueController(NetworkController):
    """Outputs a value for each joint choice of an agent's branches, and selects among them."""

    Settings: type = ValueSettings
    exploration_memory = ("held",)

    def __init__(
        self, settings: ValueSettings, spec: EnvSpec, n_outputs: int | None = None
    ) -> None:
        self.joint = JointActions(spec.actions)
        super().__init__(settings.network, spec, n_outputs or self.joint.n, not n_outputs)
        self.selector = settings.action_selector.build()

    def initial_state(self, n_rows: int) -> Memory:
        held = {"held": torch.zeros(n_rows, self.spec.n_agents, dtype=torch.long)}
        return super().initial_state(n_rows) | (
            held if getattr(self.selector, "holds", False) else {}
        )

    @takes_occasion
    def act(self, view: View, memory: Memory, situation: Situation) -> tuple[Decision, Memory]:
        values, _, hidden = self.step(view, memory)
        chosen, memory = self.select(
            values.numpy()[:, 0], self.available(view), view, memory, situation
        )
        actions = self.to_actions(chosen)
        return Decision(actions, {}), self.remember(view, memory, hidden, actions)

    def select(
        self,
        values: np.ndarray,
        available: np.ndarray,
        view: View,
        memory: Memory,
        situation: Situation,
    ) -> tuple[np.ndarray, Memory]:
        """``[R, A]`` joint choices, and the memory with what the selector holds."""
        if "held" not in memory:
            return self.selector.select(values, available, situation), memory
        before = memory["held"].numpy()
        chosen, held = self.selector.select_holding(values, available, before, situation)
        return chosen, memory | {"held": torch.from_numpy(np.where(view["acts"], held, before))}

    def available(self, view: View) -> np.ndarray:
        """``[R, A, n_joint]`` bool."""
        if len(self.spec.actions.branches) == 1:
            return view["avail_actions"]
        return self.joint.available(torch.from_numpy(view["avail_actions"])).numpy()

    def to_actions(self, chosen: np.ndarray) -> Actions:
        return Actions(self.joint.split(chosen), np.zeros((*chosen.shape, 0), np.float32))

    def exploration(self, t_env: int) -> dict[str, float]:
        return self.selector.exploration(t_env)
