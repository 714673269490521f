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
        "--greedy", action="store_true", help="take the best action, even if the policy could draw"
    )
    parser.add_argument(
        "--package-version",
        metavar="X.Y.Z",
        help="the game's ML-Agents package (default: the one that it was trained with)",
    )
    parser.add_argument(
        "--team", action="store_true", help="one greedy model for all agents, for your own code"
    )
    flags = parser.parse_args(argv)
    if flags.team and flags.package_version:
        parser.error("--package-version is for ML-Agents, which can't drive a --team model")
    if flags.output and flags.output.suffix != ".onnx":
        parser.error("--output must end in .onnx")
    barracuda = None
    if flags.package_version is not None:
        from marl.unity import wire

        if wire.version(flags.package_version) < (2,):
            parser.error("--package-version must be 2.0.0 or later")
        barracuda = not wire.channels_come_first(flags.package_version)
    checkpoint = find_checkpoint(flags.checkpoint.expanduser(), flags.load_step)

    from marl.export.files import export, export_team  # imports torch
    from marl.export.unity_model import advice

    if flags.team:
        team = export_team(checkpoint, file := flags.output or checkpoint.path / "team.onnx")
        print(f"Wrote {shown(file)}, which takes {', '.join(team.input_shapes)} for the team.")
        return 0

    models = export(
        checkpoint, flags.output or checkpoint.path / "policy.onnx", flags.greedy, barracuda
    )
    for file, model in models.items():
        inputs = ", ".join(f"{name} {list(shape)}" for name, shape in model.input_shapes.items())
        print(f"Wrote {shown(file)}, which takes {inputs}.")
    for note in advice(list(models.values())):
        print(note)
    if model.draws:
        print("It draws actions. For the best ones, tick Deterministic Inference or add --greedy.")
    elif checkpoint.config.get("test_greedy") is False:
        print("The model always takes the best action, though this run's tests did not.")
    return 0
