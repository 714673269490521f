"""Tracing a checkpoint's models, and writing them."""

import io
import secrets
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from torch.overrides import TorchFunctionMode

from marl.checkpoints.checkpoint import Checkpoint
from marl.checkpoints.policy import load_controller
from marl.core.paths import move_into_place, slug, writing
from marl.export.lowering import NoPlainForm, lower
from marl.export.operators import OPSET, UNITY_OPERATORS
from marl.export.seat import ExportError, Seat
from marl.export.team import TeamModel
from marl.export.unity_model import UnityModel, wirings

_TRACING = threading.Lock()  # torch's exporter keeps its state in globals
_MISTRACED = (
    "The traced network does not compute what the original does. Does it branch on "
    "its inputs, draw random numbers, or turn a batch's size into a Python number?"
)


def export(
    checkpoint: Checkpoint, path: Path, greedy: bool = False, barracuda: bool | None = None
) -> dict[Path, UnityModel]:
    """Writes ``path``; or, where one model won't do, one for each behaviour and seat beside it.

    ``barracuda`` says whether the game has ML-Agents 2.x. By default, it has what it trained with.
    """
    several = len(wirings(checkpoint.spec)) > 1

    def named(behaviour: str) -> Path:
        return path.with_stem(path.stem + f"_{behaviour}" * several)

    return _write(checkpoint, named, greedy, barracuda)


def export_behaviours(checkpoint: Checkpoint, folder: Path) -> dict[Path, UnityModel]:
    """Writes ``folder/<Behaviour>.onnx`` for each of the team's."""
    return _write(checkpoint, lambda behaviour: folder / f"{behaviour}.onnx", False, None)


def export_team(checkpoint: Checkpoint, path: Path) -> TeamModel:
    """Writes one model that acts for all agents at once."""
    model = TeamModel(load_controller(checkpoint))
    with _TRACING, np.errstate(all="ignore"):
        traced = _trace(model)
        if not _agrees(traced, model):
            raise ExportError(_MISTRACED)
    with writing(path, ExportError):
        path.write_bytes(traced.SerializeToString())
    return model


def _write(
    checkpoint: Checkpoint, named: Callable[[str], Path], greedy: bool, barracuda: bool | None
) -> dict[Path, UnityModel]:
    team = load_controller(checkpoint)
    seats = [Seat(team, 0)]
    if not seats[0].stands_for_all:
        seats += [Seat(team, number) for number in range(1, team.spec.n_agents)]
    names = [slug(wiring.name.partition("?team=")[0]) for wiring in wirings(checkpoint.spec)]
    if len({name.lower() for name in names}) < len(names):
        names = [f"{name}{kind}" for kind, name in enumerate(names)]

    models = {}
    for kind, path in enumerate(map(named, names)):
        for seat in seats:
            file = path.with_stem(path.stem + f"_seat{seat.number}" * (len(seats) > 1))
            models[file] = UnityModel(seat, kind, greedy, barracuda)
    traced = {file: to_onnx(model) for file, model in models.items()}  # all, or none
    for file, content in traced.items():
        # Unity imports a file the moment it changes, and overlooks those that start with a dot.
        partial = file.with_name(f".{secrets.token_hex(4)}.tmp")
        with writing(file, ExportError):
            try:
                partial.write_bytes(content)
                move_into_place(partial, file)
            finally:
                partial.unlink(missing_ok=True)
    return models


def to_onnx(model: UnityModel) -> bytes:
    """In plain form if the network has one, or else as traced, for ML-Agents 3.0 and later."""
    # A model that draws must not use up a run's random stream.
    with _TRACING, torch.random.fork_rng(devices=[]), np.errstate(all="ignore"):
        traced = _trace(model)
        if strangers := sorted({node.op_type for node in traced.graph.node} - UNITY_OPERATORS):
            raise ExportError(
                f"The network needs operators that Unity can't run: {', '.join(strangers)}. "
                "For a recurrent layer, use marl.GRU."
            )
        try:
            plain, obstacle = lower(traced), "the way that it is written"
            if _agrees(plain, model):
                model.is_plain = True
                return plain.SerializeToString()
        except NoPlainForm as error:
            obstacle = f"its operator {error}"
        except (ValueError, TypeError, IndexError):  # the trace does not run for one agent
            obstacle = "its sizes"
        if not _agrees(traced, model):
            raise ExportError(_MISTRACED)
    if model.wiring.barracuda:
        raise ExportError(
            f"The network can't be written for ML-Agents 2.x, because of {obstacle}. For a game "
            "with 3.0 or later, use marl export --package-version 3.0.0."
        )
    return traced.SerializeToString()


def _trace(model: UnityModel | TeamModel) -> Any:
    file = io.BytesIO()
    with warnings.catch_warnings(), _UnflattenByReshape():
        # Of torch's two exporters, only the older writes an operator set as low as Unity's. It
        # warns of that, and of each size that it takes as fixed, as all are but the batch's.
        warnings.simplefilter("ignore")
        try:
            torch.onnx.export(
                model,
                tuple(torch.zeros(2, *shape) for shape in model.input_shapes.values()),
                file,  # type: ignore[arg-type]
                input_names=list(model.input_shapes),
                output_names=model.output_names,
                dynamic_axes={
                    n: {0: "batch"} for n in (*model.input_shapes, *model.batched_outputs)
                },
                opset_version=OPSET,
                dynamo=False,
            )
        except RuntimeError as error:
            raise ExportError(f"The network can't be written as ONNX: {error}") from error
    return onnx.load_from_string(file.getvalue())


class _UnflattenByReshape(TorchFunctionMode):
    """The exporter fixes the batch's size wherever it meets ``unflatten``."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.unflatten, torch.Tensor.unflatten) and not kwargs:
            x, axis, sizes = args
            return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis:][1:])
        return func(*args, **(kwargs or {}))


@torch.no_grad()
def _agrees(written: Any, model: UnityModel | TeamModel) -> bool:
    """A trace records one run. This tries it on other numbers, and on more agents."""
    rng = np.random.default_rng(0)
    inputs = {n: rng.random((3, *shape), np.float32) for n, shape in model.input_shapes.items()}
    expected = model(*map(torch.from_numpy, inputs.values()))
    try:
        outputs: Any = ReferenceEvaluator(written).run(None, inputs)
    except (ValueError, TypeError, IndexError):  # sizes that don't fit
        return False
    for name, ours, theirs in zip(model.output_names, outputs, expected, strict=True):
        undrawn = ours.shape[-1] // model.n_memories if name == "recurrent_out" else None
        if model.draws and name in ("discrete_actions", "continuous_actions"):
            undrawn = 0
        if ours.shape != theirs.shape or not np.allclose(
            ours[..., :undrawn], theirs.numpy()[..., :undrawn], rtol=1e-4, atol=1e-3
        ):
            return False
    return True
