"""The controller of policy-gradient methods and SAC."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from marl.controllers.base import Decision, Memory, Situation
from marl.controllers.network import NetworkSettings
from marl.controllers.policy import PolicyController
from marl.controllers.selectors import GreedySettings
from marl.core.scheme import Scheme
from marl.core.settings import group, setting
from marl.core.specs import EnvSpec
from marl.envs.contract import Actions, View
from marl.ops.distributions import normal_log_prob

LOG_STD_RANGE = (-5.0, 2.0)


@dataclass(frozen=True)
class StochasticSettings:
    state_dependent_std: bool = setting(
        False, "The network outputs the spread of continuous actions; if False it is a parameter."
    )
    network: NetworkSettings = group(NetworkSettings)
    test: GreedySettings = group(GreedySettings)


class StochasticController(PolicyController):
    """Draws from an ``ActionDistribution``, and stores each draw's log-probability."""

    Settings = StochasticSettings

    def __init__(self, settings: StochasticSettings, spec: EnvSpec) -> None:
        size = spec.actions.continuous
        super().__init__(settings.network, spec, size * settings.state_dependent_std)
        self._test_greedy = settings.test.test_greedy
        self.fixed_log_std = None
        if size and not settings.state_dependent_std:
            self.fixed_log_std = nn.Parameter(torch.full((self.sizes.copies, size), -0.5))

    def extra_scheme(self) -> Scheme:
        return {
            "log_probs": {"vshape": (), "group": "agents"},
            "unsquashed_actions": {"vshape": self.spec.actions.continuous, "group": "agents"},
        }

    def log_std(self, outputs: Tensor) -> Tensor:
        given = outputs[..., self.spec.actions.width :]
        return (given if self.fixed_log_std is None else self.fixed_log_std).clamp(*LOG_STD_RANGE)

    def act(self, view: View, memory: Memory, situation: Situation) -> tuple[Decision, Memory]:
        stepped, _, hidden = self.step(view, memory)
        outputs, greedy = stepped.numpy()[:, 0], situation.mode == "test" and self._test_greedy
        policy = None
        if self.spec.actions.continuous or self.has_own_distribution:
            policy = self.distribution(stepped[:, 0], torch.from_numpy(view["avail_actions"]))
            outputs = torch.cat([*policy.log_probs, policy.mean], -1).numpy()
        discrete, log_probs = self.choose(outputs, view["avail_actions"], situation, greedy)
        x = outputs[..., self.spec.actions.n_choices : self.spec.actions.width]
        if policy and x.size:
            x, densities = self._draw(x, policy.log_std.numpy(), situation, greedy)
            log_probs += densities
        actions = Actions(discrete, np.tanh(x))
        extras = {"log_probs": log_probs, "unsquashed_actions": x}
        return Decision(actions, extras), self.remember(view, memory, hidden, actions)

    @staticmethod
    def _draw(
        mean: np.ndarray, log_std: np.ndarray, situation: Situation, greedy: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The continuous part before its tanh, ``[R, A, size]``, and its log-density ``[R, A]``."""
        x, std = mean, np.exp(log_std)
        if situation.mode == "random":
            x = np.arctanh(situation.rng.uniform(-0.999, 0.999, x.shape)).astype(np.float32)
        elif not greedy:
            x = mean + std * situation.rng.standard_normal(x.shape, np.float32)
        return x, normal_log_prob((x - mean) / std, log_std)
