"""Whether a team over entities can play where the team or its lists are of other sizes."""

from dataclasses import replace

from marl.checkpoints.checkpoint import Checkpoint
from marl.controllers.base import Controller
from marl.controllers.network import NetworkController
from marl.core.errors import CheckpointError
from marl.core.specs import EnvSpec
from marl.nets.entity_columns import EntitySizes


def is_over_entities(controller: Controller) -> bool:
    return isinstance(getattr(controller, "sizes", None), EntitySizes)


def differ_only_in_counts(one: EnvSpec, other: EnvSpec) -> bool:
    """Of agents, entities and targets. The global state serves training alone."""
    has_lists = any(sensor.kind == "entities" for sensor in one.sensors)
    return has_lists and _uncounted(one) == _uncounted(other)


def resized(checkpoint: Checkpoint, trained: Controller, spec: EnvSpec) -> Checkpoint:
    """The same weights, as a team for ``spec``, which ``differ_only_in_counts`` from their own."""
    if obstacles := _obstacles(trained, spec):
        raise CheckpointError(
            f"The checkpoint {checkpoint.path} was trained on {checkpoint.spec}, and can't play "
            f"{spec}: {'; '.join(obstacles)}."
        )
    return replace(checkpoint, spec=spec)


def _uncounted(spec: EnvSpec) -> tuple[object, ...]:
    actions = spec.actions
    n_targets = sum(sensor.shape[0] for sensor in spec.sensors if sensor.name == actions.targets)
    sensors = [
        replace(sensor, shape=(0, sensor.shape[1])) if sensor.kind == "entities" else sensor
        for sensor in spec.sensors
    ]
    return sensors, replace(actions, branches=tuple(size - n_targets for size in actions.branches))


def _obstacles(trained: Controller, spec: EnvSpec) -> list[str]:
    if not (isinstance(trained, NetworkController) and isinstance(trained.sizes, EntitySizes)):
        return ["only a team that was trained with agent=entity can change its sizes"]
    found = []
    if spec.n_agents != trained.spec.n_agents:
        if trained.n_ids:
            found.append("its agents read a one-hot id (train with obs_agent_id=False)")
        if trained.sizes.copies > 1:
            found.append("each agent has weights of its own (train with share_parameters=True)")
    if spec.actions != trained.spec.actions and trained.sizes.columns.targets is None:
        found.append(f"a {type(trained).__name__} has weights for each target")
    return found
