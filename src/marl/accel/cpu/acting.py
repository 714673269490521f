"""Plans for acting, without torch."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.accel.cpu import layers
from marl.accel.cpu.passes import require_shape
from marl.accel.cpu.shares import on_each, shares_of
from marl.accel.cpu.step_kernels import agent_step, choose, epsilon_greedy
from marl.accel.cpu.tensors import Views, array, require_cpu
from marl.accel.stand_in import Kernel
from marl.accel.witness import DeclinedError, Restated, Witness
from marl.controllers.base import Decision, Memory, Situation
from marl.controllers.network import NetworkController
from marl.controllers.policy import PolicyController
from marl.controllers.selectors import EpsilonGreedy
from marl.controllers.stochastic import StochasticController
from marl.controllers.value import ValueController
from marl.envs.contract import View
from marl.nets.agents import AgentOutput
from marl.ops.distributions import ActionDistribution

STEP = Restated(NetworkController, "step", "step_inputs", "_inputs")
ACT, SELECT = Restated(ValueController, "act", "select"), Restated(EpsilonGreedy, "select")
SAMPLE, CHOOSE = Restated(StochasticController, "sample"), Restated(PolicyController, "choose")
POLICY = Restated(PolicyController, "distribution")
SOFTMAX = Restated(ActionDistribution, "__init__", "log_prob", "entropy", "_discrete_entropy")

_plain = np.ascontiguousarray  # any other layout would be compiled for anew

Shape = tuple[int, ...]
Network = Callable[[View, Memory], tuple[np.ndarray, np.ndarray, Tensor]]
"""What ``step`` gives, with the outputs and features left as arrays."""


def step(witness: Witness, mac: NetworkController) -> Kernel:
    network = _network(witness, mac)

    def one_step(view: View, memory: Memory) -> Any:
        if torch.is_grad_enabled():
            return NotImplemented
        outputs, features, hidden = network(view, memory)
        return AgentOutput(torch.from_numpy(outputs), torch.from_numpy(features), hidden)

    return one_step


def is_epsilon_greedy(part: object) -> bool:
    acts_by_value = isinstance(part, ValueController) and type(part).act is ValueController.act
    selector: Any = getattr(part, "selector", None)
    return acts_by_value and type(selector) is EpsilonGreedy and not selector.holds


def act(witness: Witness, mac: ValueController) -> Kernel:
    """It takes the same draws as the selector would, and so the same actions."""
    witness.methods(mac, ACT)
    witness.methods(selector := witness.attribute(mac, "selector"), SELECT)
    network = _network(witness, mac)

    def one_act(view: View, memory: Memory, situation: Situation) -> Any:
        if torch.is_grad_enabled() or "held" in memory:
            return NotImplemented
        values, _, hidden = network(view, memory)
        n_rows, _, n_agents, n_actions = values.shape
        available = _plain(mac.available(view), bool)
        if available.shape != (n_rows, n_agents, n_actions):
            return NotImplemented
        epsilon = float(selector.epsilon(situation))
        draws = situation.rng.random(n_rows * n_agents * (1 + n_actions) if epsilon else 0)
        actions = mac.to_actions(epsilon_greedy(values, available, epsilon, draws))
        return Decision(actions, {}), mac.remember(view, memory, hidden, actions)

    return one_act


def _network(witness: Witness, mac: NetworkController) -> Network:
    witness.methods(mac, STEP)
    witness.module(agent := witness.attribute(mac, "agent"), layers.AGENT)
    by_layer = layers.agent_layers(witness, agent)
    weights = require_cpu(witness, [weight for layer in by_layer for weight in layer])
    encoder, only_joins = witness.attribute(mac, "encoder"), True
    try:
        witness.module(encoder, layers.ENCODER)
        for part in witness.children(witness.attribute(encoder, "parts")):
            witness.module(part, layers.IDENTITY)
    except DeclinedError:
        only_joins = False
    views, is_recurrent = Views(weights, _matrices_and_biases), len(by_layer[1]) == 4
    n_weights = sum(own[0].size for kind in views.now() for own in kind)  # of one agent

    @lru_cache
    def cuts_of(x: Shape, before: Shape, acts: Shape, core: Shape, n_ids: int) -> list[slice]:
        """From the shapes of the inputs, memory, masks and the second layer's bias."""
        team = x[0], n_ids or (core[0] if core[0] > 1 else x[1])
        require_shape("the agents' inputs", x, (*team, x[-1]))
        require_shape("the agents' masks", acts, team)
        if is_recurrent:
            require_shape("the agents' memory", before, (*team, core[1] // 3))
        return shares_of((x[0], 1, x[1]), n_weights)

    def network(view: View, memory: Memory) -> tuple[np.ndarray, np.ndarray, Tensor]:
        if only_joins:
            parts = [view[name] for name in encoder.names]
        else:
            fields = {
                n: torch.from_numpy(view[n][:, None]) for n in (*encoder.names, "alive", "acts")
            }
            parts = [encoder(fields).numpy()[:, 0]]
        if mac.n_last:
            parts.append(memory["last_action"].numpy())
        x = _plain(np.concatenate(parts, -1) if len(parts) > 1 else parts[0], np.float32)
        hidden, acts, (matrices, biases) = memory["hidden"], _plain(view["acts"]), views.now()
        own, before = (matrices, biases, is_recurrent, mac.n_ids), _plain(hidden.numpy())
        if len(cuts := cuts_of(x.shape, before.shape, acts.shape, biases[1].shape, mac.n_ids)) == 1:
            outputs, features = agent_step(*own, x, before, acts)
        else:
            by_share = on_each(agent_step, [(*own, x[cut], before[cut], acts[cut]) for cut in cuts])
            outputs, features = map(np.concatenate, zip(*by_share, strict=True))
        return outputs, features, torch.from_numpy(features[:, 0]) if is_recurrent else hidden

    return network


def _matrices_and_biases(arrays: list[np.ndarray]) -> list[tuple[np.ndarray, ...]]:
    """Each behind an axis for the sets of weights."""
    sets = arrays if arrays[0].ndim == 3 else [own[None] for own in arrays]
    return [tuple(own for own in sets if own.ndim == ndim) for ndim in (3, 2)]


def softmax_bounds(witness: Witness, mac: PolicyController) -> np.ndarray:
    """Where each branch starts and ends, for a policy that is a softmax of its outputs."""
    witness.methods(mac, POLICY)
    witness.code(SOFTMAX)
    if mac.spec.actions.continuous:
        raise DeclinedError("none is written for continuous actions")
    return np.cumsum([0, *mac.spec.actions.branches])


def sample(witness: Witness, mac: StochasticController) -> Kernel:
    witness.methods(mac, SAMPLE)
    witness.methods(mac, CHOOSE)
    bounds = softmax_bounds(witness, mac)

    def draw(outputs: Tensor, available: np.ndarray, situation: Situation, greedy: bool) -> Any:
        logits, shape = array(outputs), available.shape
        if logits.shape != shape or shape[-1] != bounds[-1]:
            return NotImplemented
        noise = np.zeros(shape) if greedy else situation.rng.gumbel(size=shape)
        if situation.mode == "random":
            noise -= logits
        chosen, log_probs = choose(logits, noise, _plain(available), bounds)
        return chosen, logits[..., :0], log_probs

    return draw
