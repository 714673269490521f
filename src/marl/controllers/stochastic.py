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
from marl.ops.distributions import ActionDistribution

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
        outputs, _, hidden = self.step(view, memory)
        greedy = situation.mode == "test" and self._test_greedy
        discrete, x, log_probs = self.sample(
            outputs[:, 0], view["avail_actions"], situation, greedy
        )
        actions = Actions(discrete, np.tanh(x))
        extras = {"log_probs": log_probs, "unsquashed_actions": x}
        return Decision(actions, extras), self.remember(view, memory, hidden, actions)

    def sample(
        self, outputs: Tensor, available: np.ndarray, situation: Situation, greedy: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The branches' choices, the continuous part before its tanh, and their log-probability."""
        policy = self.distribution(outputs, torch.from_numpy(available))
        mean, none = policy.mean, outputs[..., :0]
        logits = torch.cat([*policy.log_probs, none], -1).numpy()
        (discrete, log_probs), x = self.choose(logits, available, situation, greedy), mean.numpy()
        if not x.size:
            return discrete, x, log_probs
        if situation.mode == "random":
            x = np.arctanh(situation.rng.uniform(-0.999, 0.999, x.shape)).astype(np.float32)
        elif not greedy:
            x = x + policy.log_std.exp().numpy() * situation.rng.standard_normal(
                x.shape, np.float32
            )
        normal = ActionDistribution(none, none, (), mean, policy.log_std)
        return discrete, x, log_probs + normal.log_prob(none, torch.from_numpy(x)).numpy()
