"""Laying a critic of PyMARL's over ours, whose inputs stand in another order."""

from collections.abc import Mapping
from itertools import compress, product
from typing import Any

import torch
from torch import Tensor, nn

from marl.core.specs import EnvSpec
from marl.core.stateful import State
from marl.nets.critics.action import CentralActionCritic
from marl.nets.critics.coma import ComaCritic
from marl.nets.critics.ensemble import CriticEnsemble
from marl.nets.critics.value import CentralCritic, IndependentCritic
from marl.nets.encoders import EncoderSettings, StateEncoder

# The blocks of each critic's input, in order. Theirs has those marked ? only with some settings.
_THEIR_INPUTS: dict[type[nn.Module], tuple[str, ...]] = {
    IndependentCritic: ("obs", "?id"),
    CentralCritic: ("state", "?all_obs", "?last_actions", "?id"),
    ComaCritic: ("state", "?obs", "actions", "?last_actions", "?id"),
    CentralActionCritic: ("state", "?obs", "?last_action", "?id", "actions"),
}
_OUR_INPUTS: dict[type[nn.Module], tuple[str, ...]] = {
    IndependentCritic: ("obs", "id"),
    CentralCritic: ("state", "?id"),
    ComaCritic: ("state", "obs", "id", "actions"),
    CentralActionCritic: ("state", "obs", "id", "own_action", "actions"),
}


class NoCounterpartError(ValueError):
    """No setting makes this network of ours the one that they saved."""


def critic_weights(
    critic: nn.Module, saved: State, spec: EnvSpec, values: Mapping[str, Any], notes: list[str]
) -> State:
    """Their ``fc1``, ``fc2`` and ``fc3`` under our names. What is inexact is added to ``notes``."""
    prefix = ""
    if isinstance(critic, CriticEnsemble) and len(critic.critics) == 1:
        critic, prefix = critic.critics[0], "critics.0."
    if type(critic) not in _THEIR_INPUTS:
        raise NoCounterpartError("they have no critic of this kind.")
    names = [f"{layer}.{kind}" for layer in ("fc1", "fc2", "fc3") for kind in ("weight", "bias")]
    if sorted(saved) != sorted(names):
        raise ValueError("it is not the three layers fc1, fc2 and fc3.")
    own = {k: v for k, v in critic.state_dict().items() if k.startswith("body.")}
    if len(own) != len(names):
        raise ValueError("it has no GRU.")
    weights = [saved[name] for name in names]
    n_inputs = next(iter(own.values())).shape[-1]
    weights[:2] = _first_layer(type(critic), weights[0], weights[1], n_inputs, spec, values, notes)
    return {prefix + name: weight for name, weight in zip(own, weights, strict=True)}


def _first_layer(
    kind: type[nn.Module],
    weight: Tensor,
    bias: Tensor,
    n_inputs: int,
    spec: EnvSpec,
    values: Mapping[str, Any],
    notes: list[str],
) -> tuple[Tensor, Tensor]:
    """Inputs that only ours has get zero weights; those only theirs has are held at their mean."""
    widths, n_agents, n_actions = _input_widths(spec), spec.n_agents, spec.actions.width
    their_blocks = _blocks(_THEIR_INPUTS[kind], weight.shape[-1], widths, values)
    parts = weight.split([widths[block] for block in their_blocks], -1)
    theirs = dict(zip(their_blocks, parts, strict=True))
    if "all_obs" in theirs:
        raise NoCounterpartError("theirs sees every agent's observation, and ours its own.")
    sees_own = kind is CentralCritic and values.get("obs_individual_obs")
    layout = ("state", "obs", "id") if sees_own else _OUR_INPUTS[kind]
    ours = _blocks(layout, n_inputs, widths, values)
    if "own_action" in ours:
        if weight.ndim == 2 and n_agents > 1:
            raise NoCounterpartError("theirs takes actions by seat, and ours its own first.")
        by_seat = theirs["actions"].split(n_actions, -1)
        own = [block[i] for i, block in enumerate(by_seat)] if weight.ndim == 3 else []
        theirs["own_action"] = torch.stack(own) if own else by_seat[0]
    for block in [block for block in their_blocks if block not in ours]:
        bias = bias + theirs[block].sum(-1) / (n_agents if block == "id" else n_actions)
        what = "agent's id" if block == "id" else block.replace("_", " ")
        notes.append(f"Our critic does not see the {what}, so it takes the mean effect.")
    columns = [theirs.get(b, weight.new_zeros(*weight.shape[:-1], widths[b])) for b in ours]
    return torch.cat(columns, -1), bias


def _input_widths(spec: EnvSpec) -> dict[str, int]:
    with torch.random.fork_rng(devices=[]):
        state = StateEncoder(EncoderSettings(), spec).size
    obs, action = sum(sensor.shape[0] for sensor in spec.sensors), spec.actions.width
    return {
        "state": state,
        "id": spec.n_agents,
        "obs": obs,
        "all_obs": obs * spec.n_agents,
        **dict.fromkeys(("own_action", "last_action"), action),
        **dict.fromkeys(("actions", "last_actions"), action * spec.n_agents),
    }


def _blocks(
    layout: tuple[str, ...], total: int, widths: Mapping[str, int], values: Mapping[str, Any]
) -> list[str]:
    """The blocks that add up to ``total``. Of several such, the closest to the run's settings."""
    names = [block.removeprefix("?") for block in layout]
    options = product(*([True, False] if block[0] == "?" else [True] for block in layout))
    fitting = [
        chosen
        for chosen in (list(compress(names, option)) for option in options)
        if sum(widths[block] for block in chosen) == total
    ]
    if not fitting:
        raise ValueError(f"its {total} inputs are not those of this critic on this task.")
    likely = {"id": values.get("obs_agent_id")}
    likely |= dict.fromkeys(("last_action", "last_actions"), values.get("obs_last_action"))
    likely |= dict.fromkeys(("obs", "all_obs"), values.get("obs_individual_obs"))
    return max(fitting, key=lambda c: sum((b in c) == on for b, on in likely.items()))
