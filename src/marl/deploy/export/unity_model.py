"""A seat behind the tensors that ML-Agents' model loader asks for. B is a batch of agents."""

from itertools import accumulate, zip_longest

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from marl.core.specs import EnvSpec, Sensor, Wiring
from marl.deploy.export.seat import Seat

MODEL_VERSION = 3  # ML-Agents 2.0 and later


def wirings(spec: EnvSpec) -> tuple[Wiring, ...]:
    """A team that was not trained in Unity gets its sensors in name order, as Unity sorts them."""
    if spec.wiring:
        return spec.wiring
    inputs = tuple(
        (s.name, (s.shape[2], *s.shape[:2]) if s.kind == "image" else s.shape)
        for s in sorted(spec.sensors, key=lambda sensor: sensor.name)
    )
    return (Wiring("", inputs, spec.actions),)


class UnityModel(nn.Module):
    """Takes ``input_shapes``, in order, and gives ``output_names``, for the behaviour ``kind``.

    It does in tensors what ``marl.unity.layout`` does to readings in training.
    """

    def __init__(self, seat: Seat, kind: int) -> None:
        super().__init__()
        self.seat, self._spec = seat, seat.spec
        self._kind, self._n_kinds = kind, len(wirings(seat.spec))
        self.wiring = wirings(seat.spec)[kind]
        actions, memory_size = self.wiring.actions, sum(seat.memory_sizes.values())

        self.input_shapes = {f"obs_{i}": shape for i, (_, shape) in enumerate(self.wiring.inputs)}
        constants: dict[str, list] = {
            "version_number": [MODEL_VERSION],
            "memory_size": [memory_size],
        }
        self.batched_outputs = []
        if actions.continuous:
            constants["continuous_action_output_shape"] = [actions.continuous]
            self.batched_outputs += ["continuous_actions", "deterministic_continuous_actions"]
        if actions.branches:
            self.input_shapes["action_masks"] = (actions.n_choices,)
            constants["discrete_action_output_shape"] = [list(actions.branches)]
            self.batched_outputs += ["discrete_actions", "deterministic_discrete_actions"]
        if memory_size:
            self.input_shapes["recurrent_in"] = (1, memory_size)
            self.batched_outputs.append("recurrent_out")
        # The loader reads these as floats.
        self._constants = nn.ParameterList(
            torch.tensor(x, dtype=torch.float32) for x in constants.values()
        )
        self.output_names = [*constants, *self.batched_outputs]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.input_shapes, tensors, strict=True))
        readings = list(zip(self.wiring.inputs, tensors, strict=False))
        # A zero [B, 1] that depends on every input: the loader wants each sensor in the graph,
        # even the global state's, which the agent does not read.
        unread = [x for (name, _), x in readings if name.startswith("state")] or tensors[:1]
        zero = sum(0 * x.flatten(1)[:, :1] for x in unread)
        assert isinstance(zero, Tensor)
        obs = {
            sensor.name: self._arrange(
                sensor, [x for (n, _), x in readings if n == sensor.name], zero
            )
            for sensor in self._spec.sensors
        }

        sizes = self.seat.memory_sizes
        stored = given["recurrent_in"][:, 0] if "recurrent_in" in given else zero
        memory = {
            name: stored[:, stop - size : stop]
            for (name, size), stop in zip(sizes.items(), accumulate(sizes.values()), strict=True)
        }
        choice = self.seat(obs, self._available(given.get("action_masks"), zero), memory)

        actions, outputs = self.wiring.actions, []
        if actions.continuous:
            outputs += 2 * [choice.continuous[:, : actions.continuous] + zero]
        if actions.branches:
            discrete = torch.stack(choice.discrete[: len(actions.branches)], 1)
            outputs += 2 * [discrete + zero.long()]
        if "recurrent_in" in given:
            outputs.append(torch.cat([choice.memory[n] for n in sizes if sizes[n]], 1)[:, None])
        return (*self._constants, *outputs)

    def _arrange(self, sensor: Sensor, readings: list[Tensor], zero: Tensor) -> Tensor:
        """``[B, *sensor.shape]``, from the game's sensors that go into ``sensor``."""
        if not readings:
            x = zero.reshape(-1, *[1] * len(sensor.shape))
        elif sensor.kind == "vector":
            x = torch.cat([reading.flatten(1) for reading in readings], 1)
        else:
            x = readings[0].permute(0, 2, 3, 1) if sensor.kind == "image" else readings[0]
        missing = [size - int(has) for size, has in zip(sensor.shape, x.shape[1:], strict=True)]
        if any(missing):
            x = pad(x, [n for after in reversed(missing) for n in (0, after)])
        if self._n_kinds > 1 and sensor.name == "obs":
            flag = sensor.shape[0] - self._n_kinds + self._kind
            x = x + (torch.arange(sensor.shape[0]) == flag).float()
        return x * 255 if sensor.dtype == "uint8" else x  # the game's pixels span 0 to 1

    def _available(self, masks: Tensor | None, zero: Tensor) -> Tensor:
        """``[B, the team's choices]`` bool. In a model's mask, unlike the protocol's, 1 allows."""
        if masks is not None and self.wiring.actions.branches == self._spec.actions.branches:
            return masks > 0.5
        # Columns of [never, always, *masks]. A branch that this kind lacks has its first choice.
        columns, start = [], 2
        for size, own in zip_longest(self._spec.actions.branches, self.wiring.actions.branches):
            taken = list(range(start, start + own)) if own else [1]
            columns += taken + [0] * (size - len(taken))
            start += own or 0
        known = torch.cat([zero, zero + 1, *([] if masks is None else [masks])], 1)
        return known[:, torch.tensor(columns, dtype=torch.long)] > 0.5
