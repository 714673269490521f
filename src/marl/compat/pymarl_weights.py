"""Fitting the weights that PyMARL saved into our networks."""

import re
from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from marl.compat.pymarl_critics import NoCounterpartError, critic_weights
from marl.compat.pymarl_models import PyMARLModels
from marl.compat.pymarl_networks import PyMARLAgent, PyMARLMixer
from marl.controllers.network import NetworkController
from marl.core.errors import CheckpointError, SettingError
from marl.core.paths import shown
from marl.core.specs import EnvSpec
from marl.core.stateful import State
from marl.learners.base import Learner

NETWORKS = ("agent", "mixer", "critic")

_PYMARL2_MIXER = {
    "hyper_w1.": "hyper_w_1.",
    "hyper_w2.": "hyper_w_final.",
    "hyper_b1.0.": "hyper_b_1.",
    "hyper_b2.": "V.",
}


def load_pymarl(
    learner: Learner,
    source: PyMARLModels,
    values: Mapping[str, Any],
    required: Collection[str],
    optional: Collection[str] = (),
) -> str:
    """Loads those of ``NETWORKS`` that the learner has. ``values`` is the run's configuration."""
    critic_alone = [*required] == ["critic"]
    if critic_alone and "critic" not in learner.networks():
        raise SettingError("critic_from", "this algorithm has no critic.")
    loaded: list[str] = []
    notes: list[str] = []
    for name in (*required, *optional):
        network = learner.networks().get("mac" if name == "agent" else name)
        if network is None or not network.state_dict():
            continue
        try:
            notes += _load(network, name, source, learner.spec, values)
            loaded.append(name)
        except CheckpointError as error:
            never_fits = isinstance(error.__cause__, NoCounterpartError)
            if name in required and (critic_alone or not never_fits):
                raise
            notes.append(f"The {name} starts anew: {error.__cause__ if never_fits else error}")
    learner.start_from_loaded_weights()
    return "\n".join([f"Loaded from {shown(source.path)}: {', '.join(loaded)}.", *notes])


def _load(
    network: nn.Module, name: str, source: PyMARLModels, spec: EnvSpec, values: Mapping[str, Any]
) -> list[str]:
    saved = source.read(name)
    notes: list[str] = []
    try:
        if name == "agent":
            is_theirs = isinstance(getattr(network, "agent", None), PyMARLAgent)
            weights = _under("agent.", _under("net.", saved) if is_theirs else _stacked(saved))
        elif name == "mixer":
            weights = _under("net.", saved) if isinstance(network, PyMARLMixer) else _mixer(saved)
        else:
            weights = critic_weights(network, _stacked(saved), spec, values, notes)
        _require_fit(network, weights)
    except ValueError as error:
        raise CheckpointError(
            f"{source.path / name}.th does not fit this run's settings: {error}"
            f"{_advice(network, saved, values)}"
        ) from error
    network.load_state_dict(weights)
    return notes


def _mixer(saved: State) -> State:
    weights = {}
    for name, tensor in saved.items():
        for theirs, ours in _PYMARL2_MIXER.items():
            name = name.replace(theirs, ours)
        # A hypernetwork of one layer is a bare layer there, and a sequence of one here.
        weights[re.sub(r"^(hyper_w_1|hyper_w_final)\.(?=weight|bias)", r"\1.0.", name)] = tensor
    return weights


def _stacked(saved: State) -> State:
    """``agents.<i>.name`` for each agent becomes ``name``, with a leading axis of agents."""
    by_name: dict[str, dict[int, Tensor]] = {}
    for key, tensor in saved.items():
        if not (match := re.fullmatch(r"agents\.(\d+)\.(.+)", key)):
            return saved
        by_name.setdefault(match[2], {})[int(match[1])] = tensor
    if any(len({tensor.shape for tensor in each.values()}) > 1 for each in by_name.values()):
        raise ValueError("its agents differ in size.")
    stacks = {name: torch.stack([e[i] for i in sorted(e)]) for name, e in by_name.items()}
    return {name: stack[0] if len(stack) == 1 else stack for name, stack in stacks.items()}


def _under(prefix: str, weights: State) -> State:
    return {prefix + name: tensor for name, tensor in weights.items()}


def _require_fit(network: nn.Module, weights: State) -> None:
    own = network.state_dict()
    for name in {**own, **weights}:
        if name not in own or name not in weights:
            raise ValueError(f"only {'this run' if name in own else 'the file'} has {name}.")
        if own[name].shape != weights[name].shape:
            there, here = list(weights[name].shape), list(own[name].shape)
            raise ValueError(f"{name} is {there} in the file and {here} here.")


def _advice(network: nn.Module, saved: State, values: Mapping[str, Any]) -> str:
    """Their folders hold no settings, so this reads off the weights those that differ."""
    first = {name.removeprefix("agents.0."): tensor.shape for name, tensor in saved.items()}
    choices: list[dict[str, Any]] = [{}]
    found: dict[str, Any] = {}
    if len(first.get("fc1.weight", ())) == 2:
        width, n_inputs = first["fc1.weight"]
        found["share_parameters"] = "fc1.weight" in saved
        if isinstance(network, NetworkController):
            found |= {"hidden_dim": width, "use_rnn": "rnn.weight" not in first}
            spec, extra = network.spec, n_inputs - network.encoder.size
            choices = [
                {"obs_last_action": last, "obs_agent_id": ids}
                for last, ids in product((True, False), repeat=2)
                if last * spec.actions.width + ids * spec.n_agents == extra
            ]
        else:
            found["critic_hidden_dim"] = width
    elif "V.0.bias" in (mixer := _mixer(saved)) and "hyper_w_1.0.bias" in mixer:
        found["mixing_embed_dim"] = mixer["V.0.bias"].numel()
        found["hypernet_layers"] = 1 + ("hyper_w_1.2.bias" in mixer)
        if found["hypernet_layers"] > 1:
            found["hypernet_embed"] = mixer["hyper_w_1.0.bias"].numel()
    if not choices:
        return " It was trained on a task with other sizes."
    changes = [
        " ".join(f"{k}={v}" for k, v in (found | choice).items() if values.get(k, v) != v)
        for choice in choices
    ]
    return f" Try adding: {', or '.join(changes)}" if all(changes) else ""
