"""``marl export``: a checkpoint as ONNX, for Unity."""

from pathlib import Path

from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli.flags import make_parser
from marl.core.paths import shown


def main(argv: list[str]) -> int:
    parser = make_parser("export", "CHECKPOINT", "Write a checkpoint as ONNX, for Unity ML-Agents.")
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help="a run's model folder")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="(default: policy.onnx, in the step's folder)"
    )
    parser.add_argument(
        "--team", action="store_true", help="one model for all agents at once, for your own code"
    )
    flags = parser.parse_args(argv)
    if flags.output and flags.output.suffix != ".onnx":
        parser.error("--output must end in .onnx")
    checkpoint = find_checkpoint(flags.checkpoint.expanduser(), flags.load_step)

    from marl.deploy.export.files import export, export_team  # imports torch

    if flags.team:
        team = export_team(checkpoint, file := flags.output or checkpoint.path / "team.onnx")
        print(f"Wrote {shown(file)}, which takes {', '.join(team.input_shapes)} for the team.")
        return 0

    models = export(checkpoint, flags.output or checkpoint.path / "policy.onnx")
    for file, model in models.items():
        inputs = ", ".join(f"{name} {list(shape)}" for name, shape in model.input_shapes.items())
        print(f"Wrote {shown(file)}, which takes {inputs}.")
    if not model.seat.stands_for_all:
        print(
            "The game gives a model no agent id, so each seat has its own. One model serves all "
            "if trained with obs_agent_id=False share_parameters=True."
        )
    if "recurrent_in" in model.input_shapes:
        print(
            "The model has a memory, which Unity carries over from an episode's terminal step "
            "unless the agent decides in the next tick. Call RequestDecision() in the agent's "
            "OnEpisodeBegin(): see docs/deploying.md."
        )
    if checkpoint.config.get("test_greedy") is False:
        print("The model always takes the best action, though this run's tests did not.")
    return 0
