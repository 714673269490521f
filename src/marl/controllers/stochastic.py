"""The controller of policy-gradient methods and SAC."""

from dataclasses import dataclass
from typing import NamedTuple, cast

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
from marl.moved import takes_occasion
from marl.ops.distributions import ActionDistribution

LOG_STD_RANGE = (-5.0, 2.0)


@dataclass(frozen=True)
class StochasticSettings:
    state_dependent_std: bool = setting(
        False, "The network outputs the spread of continuous actions; if False it is a parameter."
    )
    network: NetworkSettings = group(NetworkSettings)
    test: GreedySettings = group(GreedySettings)
    exploration_hold: float = setting(
        1.0, "The mean number of steps for which the noise of a draw is kept up.", at_least=1
    )


class HeldNoise(NamedTuple):
    """Takes a random generator's place in one draw."""

    choices: np.ndarray  # [R, A, choices], Gumbel
    continuous: np.ndarray  # [R, A, size], normal

    def gumbel(self, size: object) -> np.ndarray:
        return self.choices.astype(np.float64)

    def standard_normal(self, size: object, dtype: object) -> np.ndarray:
        return self.continuous


class StochasticController(PolicyController):
    """Draws from an ``ActionDistribution``, and stores each draw's log-probability."""

    Settings = StochasticSettings
    exploration_memory = ("noise",)

    def __init__(
        self, settings: StochasticSettings, spec: EnvSpec, n_outputs: int | None = None
    ) -> None:
        size = spec.actions.continuous
        super().__init__(settings.network, spec, size * settings.state_dependent_std, n_outputs)
        self._test_greedy, self._hold = settings.test.test_greedy, settings.exploration_hold
        self.fixed_log_std = None
        if size and not settings.state_dependent_std:
            self.fixed_log_std = nn.Parameter(torch.full((self.sizes.copies, size), -0.5))

    def initial_state(self, n_rows: int) -> Memory:
        noise = torch.zeros(n_rows, self.spec.n_agents, self.spec.actions.width)
        return super().initial_state(n_rows) | ({"noise": noise} if self._hold > 1 else {})

    def extra_scheme(self) -> Scheme:
        return {
            "log_probs": {"vshape": (), "group": "agents"},
            "unsquashed_actions": {"vshape": self.spec.actions.continuous, "group": "agents"},
        }

    def log_std(self, outputs: Tensor) -> Tensor:
        given = outputs[..., self.spec.actions.width :]
        return (given if self.fixed_log_std is None else self.fixed_log_std).clamp(*LOG_STD_RANGE)

    @takes_occasion
    def act(self, view: View, memory: Memory, situation: Situation) -> tuple[Decision, Memory]:
        outputs, _, hidden = self.step(view, memory)
        greedy = situation.mode == "test" and self._test_greedy
        if self._hold > 1 and not greedy and situation.mode != "random":
            noise = self._next_noise(memory["noise"].numpy(), view["acts"], situation.rng)
            memory = memory | {"noise": torch.from_numpy(noise)}
            held = HeldNoise(*np.split(noise, [self.spec.actions.n_choices], -1))
            situation = situation._replace(rng=cast(np.random.Generator, held))
        discrete, x, log_probs = self.draw(outputs[:, 0], view, situation, greedy)
        actions = Actions(discrete, np.tanh(x))
        extras = {"log_probs": log_probs, "unsquashed_actions": x}
        return Decision(actions, extras), self.remember(view, memory, hidden, actions)

    def draw(
        self, outputs: Tensor, view: View, situation: Situation, greedy: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``sample`` for the team, from the agent network's outputs. Here each draws by itself."""
        return self.sample(outputs, view["avail_actions"], situation, greedy)

    def _next_noise(
        self, noise: np.ndarray, acts: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """``[R, A, choices + size]``, drawn anew with a chance of 1 / hold, and at the start.

        Each step's noise is distributed as ever, but an undecided policy then goes somewhere
        instead of dithering. That biases a policy gradient, less so as the policy grows sure.
        """
        actions, rows = self.spec.actions, acts.shape
        fresh = (
            rng.gumbel(size=(*rows, actions.n_choices)),
            rng.normal(size=(*rows, actions.continuous)),
        )
        renews = acts & ((rng.random(rows) * self._hold < 1) | ~noise.any(-1))
        return np.where(renews[..., None], np.concatenate(fresh, -1, dtype=np.float32), noise)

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
