"""Finding and reading the ``agent.th``, ``mixer.th`` and ``critic.th`` that PyMARL saves."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from marl.checkpoints.checkpoint import PYMARL_AGENT, Checkpoint, find_step, step_folders
from marl.config.run import CheckpointChoice
from marl.core.errors import CheckpointError

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class PyMARLModels:
    """One step's folder. It holds weights, and neither settings nor the environment's sizes."""

    path: Path
    t_env: int

    def read(self, network: str) -> "dict[str, Tensor]":
        """Unshared critics are saved as a list; their names gain the prefix ``agents.<i>.``."""
        import torch  # resolving a configuration needs no torch

        file = self.path / f"{network}.th"
        try:
            saved = torch.load(file, map_location="cpu", weights_only=True)
            if isinstance(saved, list):
                saved = {
                    f"agents.{i}.{k}": v for i, own in enumerate(saved) for k, v in own.items()
                }
            if not all(isinstance(k, str) and torch.is_tensor(v) for k, v in saved.items()):
                raise TypeError
        except Exception as error:  # pickle, zip and torch each have errors of their own
            raise CheckpointError(
                f"{file} is damaged, or holds more than a state dict of tensors."
                if file.exists()
                else f"{file} is missing."
            ) from error
        return dict(saved)


def find_pymarl_models(path: Path, load_step: int | Literal["best"] = 0) -> PyMARLModels | None:
    """As ``find_checkpoint``; None if the folder is not one of theirs."""
    if not path.is_dir():
        return None
    if (path / PYMARL_AGENT).exists():
        if load_step and str(load_step) != path.name:
            raise CheckpointError(f"{path} is one step. For load_step, give the folder above it.")
        return PyMARLModels(path, int(path.name) if path.name.isdecimal() else 0)
    folders = [folder for folder in step_folders(path) if (folder / PYMARL_AGENT).exists()]
    if not folders:
        return None
    if load_step == "best":
        raise CheckpointError(f"PyMARL saves no test returns, so none in {path} is the best.")
    nearest = min(folders, key=lambda folder: abs(int(folder.name) - load_step))
    return find_pymarl_models(nearest if load_step else folders[-1])


def find_models(path: Path, load_step: int | Literal["best"]) -> Checkpoint | PyMARLModels:
    """Theirs or ours."""
    return find_pymarl_models(path, load_step) or find_step(path, load_step)


def saved_config(choice: CheckpointChoice) -> dict[str, Any] | None:
    """The configuration in a checkpoint; None for one of PyMARL's."""
    assert choice.checkpoint_path
    found = find_models(choice.checkpoint_path, choice.load_step)
    return found.config if isinstance(found, Checkpoint) else None
