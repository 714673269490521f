"""Starting a new run from another run's weights."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from torch import nn

from marl.checkpoints.checkpoint import Checkpoint
from marl.core.errors import CheckpointError, SettingError
from marl.core.paths import shown
from marl.core.stateful import State
from marl.learners.base import Learner

# Patterns of the keys that set the networks' sizes.
_SIZING = (
    *("*_dim", "*embed*", "*_layers", "*use_rnn", "obs_*", "n_*_heads", "n_role*", "image_encoder"),
    *("share_parameters", "agent", "mac", "mixer", "critic_type", "twin_critics", "common_reward"),
    *("standardise_observations", "state_dependent_std", "layer_norm"),
)


def load_weights(learner: Learner, source: Checkpoint, values: Mapping[str, Any]) -> str:
    """The controller must fit. Any other network is taken if it fits, and otherwise starts anew."""
    saved = source.read("learner")
    with_weights = {name: own for name, own in learner.networks().items() if own.state_dict()}
    fitting = [name for name, own in with_weights.items() if not _misfits(own, saved.get(name, {}))]
    return _load(learner, source, saved, list(dict.fromkeys(["mac", *fitting])), values)


def load_critic(learner: Learner, source: Checkpoint, values: Mapping[str, Any]) -> str:
    """The critic, with the statistics that set the scale of its values."""
    if "critic" not in learner.networks():
        raise SettingError("critic_from", "this algorithm has no critic.")
    saved = source.read("learner")
    if "critic" not in saved:
        raise CheckpointError(f"The checkpoint {source.path} holds no critic.")
    names: list[str] = [name for name in ("critic", "returns") if name in learner.networks()]
    return _load(learner, source, saved, names, values)


def _misfits(network: nn.Module, saved: State) -> list[str]:
    def size(state: State, name: str) -> str:
        return (
            " x ".join(map(str, getattr(state[name], "shape", ()))) if name in state else "absent"
        )

    own = network.state_dict()
    sizes = ((name, size(saved, name), size(own, name)) for name in own | saved)
    return [
        f"{name} is {there} there and {here} here" for name, there, here in sizes if there != here
    ]


def _causes(learner: Learner, source: Checkpoint, values: Mapping[str, Any]) -> str:
    keys = [key for key in values if any(fnmatchcase(key, pattern) for pattern in _SIZING)]
    had = {key: source.config[key] for key in keys if key in source.config}
    differing = " ".join(f"{key}={value}" for key, value in had.items() if value != values[key])
    causes = f" It was trained with {differing}." if differing else ""
    if source.spec != learner.spec:
        causes += f" Its environment had {source.spec}; this one has {learner.spec} (env_args)."
    return causes


def _load(
    learner: Learner, source: Checkpoint, saved: State, names: list[str], values: Mapping[str, Any]
) -> str:
    for name in names:
        if misfits := _misfits(learner.networks()[name], saved.get(name, {})):
            more = f", and {len(misfits) - 3} more differ" if len(misfits) > 3 else ""
            raise CheckpointError(
                f"The checkpoint {source.path} does not fit this run's {name}: "
                f"{'; '.join(misfits[:3])}{more}.{_causes(learner, source, values)}"
            )
    with source.fitting():
        learner.load_networks(saved, names)
    learner.start_from_loaded_weights()
    return f"Starting from the weights of {shown(source.path)}: {', '.join(names)}."
