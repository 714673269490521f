"""A seat behind the tensors that ML-Agents' model loader asks for. B is a batch of agents."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, zip_longest

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from marl.core.specs import EnvSpec, Sensor, Wiring
from marl.export.seat import Memory, Seat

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

    It does in tensors what ``marl.unity.layout`` does to readings in training. Unless ``greedy``,
    a stochastic policy draws its actions, and the ``deterministic_`` outputs hold the best ones.
    """

    def __init__(
        self, seat: Seat, kind: int, greedy: bool = False, barracuda: bool | None = None
    ) -> None:
        super().__init__()
        self.seat, self._spec = seat, seat.spec
        self._kind, self._n_kinds = kind, len(wirings(seat.spec))
        self.wiring = wirings(seat.spec)[kind]
        if barracuda is not None:
            self.wiring = replace(self.wiring, barracuda=barracuda)
        self.is_plain = False  # set once it is written, if Barracuda can read it
        self.draws = seat.is_stochastic and not greedy
        # The model is not told which of its actions the game took. So where the last action is
        # an input, each has a memory of its own: first the best action's, then the drawn one's.
        self.n_memories = 2 if self.draws and seat.memory_sizes["last_action"] else 1
        actions, memory_size = (
            self.wiring.actions,
            sum(seat.memory_sizes.values()) * self.n_memories,
        )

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
        readings = list(zip(self.wiring.inputs, map(self._as_sensed, tensors), strict=False))
        # A zero [B, 1] that ties the actions to the global state's sensor: the agent does not
        # read it, but the loader wants each sensor in the graph.
        unread = [x for (name, _), x in readings if name.startswith("state")]
        zero = sum(0 * x.flatten(1)[:, :1] for x in unread or tensors[:1])
        assert isinstance(zero, Tensor)
        obs = {
            sensor.name: self._arrange(
                sensor, [x for (n, _), x in readings if n == sensor.name], zero
            )
            for sensor in self._spec.sensors
        }

        stored = given["recurrent_in"][:, 0] if "recurrent_in" in given else zero
        available = self._available(given.get("action_masks"), zero)
        best = drawn = self.seat(obs, available, self._memory(stored, 0))
        if self.draws:
            drawn = self.seat.draw(obs, available, self._memory(stored, self.n_memories - 1))

        def tied(x: Tensor) -> Tensor:
            return (x.float() + zero).to(x.dtype) if unread else x

        actions, outputs = self.wiring.actions, []
        if actions.continuous:
            outputs += [tied(c.continuous[:, : actions.continuous]) for c in (drawn, best)]
        if actions.branches:
            chosen = [torch.stack(c.discrete[: len(actions.branches)], 1) for c in (drawn, best)]
            outputs += map(tied, chosen)
        if "recurrent_in" in given:
            names = [name for name, size in self.seat.memory_sizes.items() if size]
            kept = [c.memory[name] for c in (best, drawn)[: self.n_memories] for name in names]
            outputs.append(torch.cat(kept, 1)[:, None])
        return (*self._constants, *outputs)

    def _as_sensed(self, x: Tensor) -> Tensor:
        """ML-Agents 2.x writes a table row by row into a tensor that Barracuda reads by column."""
        if self.wiring.barracuda and x.dim() == 3:
            return x.transpose(1, 2).reshape(-1, int(x.shape[1]), int(x.shape[2]))
        return x

    def _memory(self, stored: Tensor, number: int) -> Memory:
        sizes = self.seat.memory_sizes
        starts = accumulate(sizes.values(), initial=number * sum(sizes.values()))
        return {
            name: stored[:, at : at + sizes[name]] for name, at in zip(sizes, starts, strict=False)
        }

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


def advice(models: Sequence[UnityModel]) -> list[str]:
    """What whoever puts these models into a game has to know."""
    notes = []
    if not all(model.seat.stands_for_all for model in models):
        notes.append(
            "The game gives a model no agent id, so each seat has its own. One model serves all "
            "if trained with obs_agent_id=False share_parameters=True."
        )
    if any("recurrent_in" in model.input_shapes for model in models):
        notes.append(
            "The model has a memory, which Unity carries over from an episode's terminal step "
            "unless the agent decides in the next tick. Call RequestDecision() in the agent's "
            "OnEpisodeBegin(): see docs/deploying.md."
        )
    if not all(model.is_plain for model in models):
        notes.append("This network needs ML-Agents 3.0 or later.")
    elif tabled := [m for m in models if any(len(shape) == 2 for _, shape in m.wiring.inputs)]:
        version = "2.x" if tabled[0].wiring.barracuda else "3.0 and later"
        notes.append(
            f"It has a sensor of two axes, and so suits only ML-Agents {version}. For another "
            "version, use marl export --package-version."
        )
    return notes
