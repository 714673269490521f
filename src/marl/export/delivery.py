"""The models that a run leaves for the game."""

from pathlib import Path

from marl.checkpoints.checkpoint import Checkpoint
from marl.core.errors import MarlError
from marl.core.paths import shown


def deliver(checkpoint: Checkpoint, folder: Path) -> str:
    """Writes ``folder/<Behaviour>.onnx``, and returns what to tell the user. It never raises.

    A team that was not trained in Unity gets no model, and nothing is said.
    """
    if not checkpoint.spec.wiring:
        return ""
    try:
        from marl.export.files import export_behaviours  # imports onnx
        from marl.export.unity_model import advice

        models = export_behaviours(checkpoint, folder)
    except Exception as error:  # a user's network can raise anything, and the run is not lost
        reason = error if isinstance(error, MarlError) else f"{type(error).__name__}: {error}"
        earlier = f"\nAny in {shown(folder)} is from an earlier run." if folder.is_dir() else ""
        return f"No model for the game was written. {reason}{earlier}"
    files = "".join(f"\n  {shown(file)}" for file in models)
    return "\n".join(
        [f"For the game, as of step {checkpoint.t_env:,}:{files}", *advice(list(models.values()))]
    )
