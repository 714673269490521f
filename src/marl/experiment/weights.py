"""Starting a new run from another run's weights."""

from torch import nn

from marl.artifacts.checkpoint import Checkpoint
from marl.core.errors import CheckpointError, SettingError
from marl.core.paths import shown
from marl.core.stateful import State
from marl.learners.base import Learner


def load_weights(learner: Learner, source: Checkpoint) -> str:
    """The controller must fit. Any other network is taken if it fits, and otherwise starts anew."""
    saved = source.read("learner")
    fitting = [name for name, own in learner.networks().items() if _fits(own, saved.get(name, {}))]
    return _load(learner, source, saved, list(dict.fromkeys(["mac", *fitting])))


def load_critic(learner: Learner, source: Checkpoint) -> str:
    """The critic, with the statistics that set the scale of its values."""
    if "critic" not in learner.networks():
        raise SettingError("critic_from", "this algorithm has no critic.")
    saved = source.read("learner")
    if "critic" not in saved:
        raise CheckpointError(f"The checkpoint {source.path} holds no critic.")
    return _load(
        learner, source, saved, [n for n in ("critic", "returns") if n in learner.networks()]
    )


def _fits(network: nn.Module, saved: State) -> bool:
    shapes = {key: value.shape for key, value in network.state_dict().items()}
    return bool(shapes) and shapes == {k: getattr(v, "shape", None) for k, v in saved.items()}


def _load(learner: Learner, source: Checkpoint, saved: State, names: list[str]) -> str:
    with source.fitting():
        for name in names:
            learner.networks()[name].load_state_dict(saved[name])
    learner.start_from_loaded_weights()
    return f"Starting from the weights of {shown(source.path)}: {', '.join(names)}."
