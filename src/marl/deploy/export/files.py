"""Tracing a checkpoint's models, and writing them."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from marl.checkpoints.checkpoint import Checkpoint
from marl.checkpoints.policy import load_controller
from marl.core.optional import require
from marl.core.paths import slug, writing
from marl.deploy.export.operators import OPSET, UNITY_OPERATORS
from marl.deploy.export.seat import ExportError, Seat
from marl.deploy.export.team import TeamModel
from marl.deploy.export.unity_model import UnityModel, wirings


def export(checkpoint: Checkpoint, path: Path) -> dict[Path, UnityModel]:
    """Writes ``path``; or, where one model won't do, one for each behaviour and seat beside it."""
    require("onnx", "export")
    team, kinds = load_controller(checkpoint), wirings(checkpoint.spec)
    seats = [Seat(team, 0)]
    if not seats[0].stands_for_all:
        seats += [Seat(team, number) for number in range(1, team.spec.n_agents)]
    names = [slug(wiring.name.partition("?team=")[0]) for wiring in kinds]
    if len({name.lower() for name in names}) < len(names):
        names = [f"{name}{kind}" for kind, name in enumerate(names)]

    models = {}
    for kind, name in enumerate(names):
        for seat in seats:
            ending = f"_{name}" * (len(kinds) > 1) + f"_seat{seat.number}" * (len(seats) > 1)
            models[path.with_stem(path.stem + ending)] = UnityModel(seat, kind)
    traced = {file: to_onnx(model) for file, model in models.items()}  # all, or none
    for file, content in traced.items():
        with writing(file, ExportError):
            file.write_bytes(content)
    return models


def export_team(checkpoint: Checkpoint, path: Path) -> TeamModel:
    """Writes one model that acts for all agents at once."""
    content = to_onnx(model := TeamModel(load_controller(checkpoint)))
    with writing(path, ExportError):
        path.write_bytes(content)
    return model


def to_onnx(model: UnityModel | TeamModel) -> bytes:
    onnx, file = require("onnx", "export"), io.BytesIO()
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
    traced = onnx.load_from_string(file.getvalue())
    if strangers := sorted({node.op_type for node in traced.graph.node} - UNITY_OPERATORS):
        raise ExportError(
            f"The network needs operators that Unity can't run: {', '.join(strangers)}. "
            "For a recurrent layer, use marl.GRU."
        )
    if not _agrees(traced, model):
        raise ExportError(
            "The traced network does not compute what the original does. Does it branch on its "
            "inputs, draw random numbers, or turn a batch's size into a Python number?"
        )
    return file.getvalue()


class _UnflattenByReshape(TorchFunctionMode):
    """The exporter fixes the batch's size wherever it meets ``unflatten``."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.unflatten, torch.Tensor.unflatten) and not kwargs:
            x, axis, sizes = args
            return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis:][1:])
        return func(*args, **(kwargs or {}))


@torch.no_grad()
def _agrees(traced: Any, model: UnityModel | TeamModel) -> bool:
    """A trace records one run. This tries it on other numbers, and on more agents."""
    reference, rng = require("onnx.reference", "export"), np.random.default_rng(0)
    inputs = {n: rng.random((3, *shape), np.float32) for n, shape in model.input_shapes.items()}
    expected = model(*map(torch.from_numpy, inputs.values()))
    try:
        with np.errstate(all="ignore"):
            outputs = reference.ReferenceEvaluator(traced).run(None, inputs)
    except (ValueError, TypeError, IndexError):  # sizes that don't fit
        return False
    return all(
        ours.shape == theirs.shape and np.allclose(ours, theirs.numpy(), atol=1e-3)
        for ours, theirs in zip(outputs, expected, strict=True)
    )
