"""The controller of DDPG and its kin."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from marl.controllers.base import Decision, Memory, Situation
from marl.controllers.network import NetworkSettings
from marl.controllers.policy import PolicyController
from marl.controllers.selectors import GreedySettings, ScheduleSettings
from marl.core.schedules import Schedule
from marl.core.settings import group, setting
from marl.core.specs import EnvSpec
from marl.envs.contract import Actions, View
from marl.moved import takes_occasion


@dataclass(frozen=True)
class DeterministicSettings:
    noise: Literal["gaussian", "ou"] = setting(
        "gaussian", "Noise on continuous actions: independent, or Ornstein-Uhlenbeck."
    )
    noise_start: float = setting(0.3, "The noise's first standard deviation.", at_least=0)
    noise_finish: float = setting(0.1, "Its final one.", at_least=0)
    noise_anneal_time: int = setting(50_000, "Steps from the one to the other.", at_least=0)
    ou_theta: float = setting(0.15, "How fast OU noise forgets, per step.", above=0, at_most=1)
    schedule: ScheduleSettings = group(ScheduleSettings)
    network: NetworkSettings = group(NetworkSettings)
    test: GreedySettings = group(GreedySettings)


class DeterministicController(PolicyController):
    """Explores by a softmax draw in each branch, and by noise ``σ n`` on ``tanh(mean)``.

    ``n' = (1 - θ) n + √(1 - (1 - θ)²) ε`` settles at variance 1; Gaussian noise is θ = 1.
    """

    Settings = DeterministicSettings
    exploration_memory = ("noise",)

    def __init__(self, settings: DeterministicSettings, spec: EnvSpec) -> None:
        super().__init__(settings.network, spec)
        self._test_greedy = settings.test.test_greedy
        self._kept = 1 - settings.ou_theta if settings.noise == "ou" else 0.0
        self._scale = Schedule(
            settings.noise_start,
            settings.noise_finish,
            settings.noise_anneal_time,
            settings.schedule.exploration_schedule,
        )

    def initial_state(self, n_rows: int) -> Memory:
        noise = torch.zeros(n_rows, self.spec.n_agents, self.spec.actions.continuous)
        return {**super().initial_state(n_rows), "noise": noise}

    @takes_occasion
    def act(self, view: View, memory: Memory, situation: Situation) -> tuple[Decision, Memory]:
        stepped, _, hidden = self.step(view, memory)
        outputs = stepped.numpy()[:, 0]
        greedy = situation.mode == "test" and self._test_greedy
        discrete, _ = self.choose(outputs, view["avail_actions"], situation, greedy)
        continuous = np.tanh(outputs[..., self.spec.actions.n_choices :])
        if situation.mode == "random":
            continuous = situation.rng.uniform(-1, 1, continuous.shape).astype(np.float32)
        elif not greedy:
            fresh = situation.rng.standard_normal(continuous.shape, np.float32)
            noise = self._kept * memory["noise"].numpy() + (1 - self._kept**2) ** 0.5 * fresh
            continuous = np.clip(continuous + self._scale(situation.t_env) * noise, -1, 1)
            memory = {**memory, "noise": torch.from_numpy(noise)}
        actions = Actions(discrete, continuous)
        return Decision(actions, {}), self.remember(view, memory, hidden, actions)

    def exploration(self, t_env: int) -> dict[str, float]:
        return {"noise_scale": self._scale(t_env)} if self.spec.actions.continuous else {}
