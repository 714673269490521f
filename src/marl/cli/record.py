"""``marl record``: a checkpoint's play, or a scripted team's, as ``.demo`` files."""

import argparse
from collections.abc import Callable
from pathlib import Path

from marl.checkpoints.checkpoint import Checkpoint, find_checkpoint
from marl.cli.flags import add_option, make_parser, parse_with_settings, within
from marl.config import resolve_env
from marl.core.errors import ConfigError
from marl.core.paths import shown, writing
from marl.core.seeding import Stream, derive_seed
from marl.deploy.stage import Stage, require_fit
from marl.envs.contract import Actions, Environment, Rows
from marl.unity import wire
from marl.unity.demos.format import DemoError
from marl.unity.demos.recording import play
from marl.unity.demos.writer import Writer

SCRIPTED = "scripted"


def main(argv: list[str]) -> int:
    flags = _parse(argv)
    folder = flags.output.expanduser()
    with writing(folder / "*.demo", DemoError):
        earlier = [file for file in folder.iterdir() if file.suffix.lower() == ".demo"]
    if earlier and not flags.overwrite:
        raise DemoError(
            f"{shown(folder)} already holds recordings. Name another folder, or add --overwrite "
            "to replace them all."
        )
    checkpoint = None
    if flags.names != [SCRIPTED]:
        checkpoint = find_checkpoint(Path(flags.names[0]).expanduser().absolute(), flags.load_step)
        stage = Stage.of(checkpoint, flags.assignments).seeded(flags.seed)
    else:
        stage = Stage(resolve_env(flags.assignments)).seeded(flags.seed)

    with stage.open() as env:
        answer = _trained(checkpoint, stage, env) if checkpoint else _scripted(stage, env)
        writer = Writer(env.spec, env.staging, wire.channels_come_first(flags.package_version))
        total = 0.0
        try:
            for steps, truncated in play(env, answer, stage.seeds(), flags.episodes):
                writer.add(steps, truncated)
                total += sum(float(step.rewards.sum()) for step in steps)
        finally:  # after Ctrl-C or a crash, the episodes that ended are kept
            if n_episodes := writer.n_episodes:
                files = writer.save(folder)
                for file in set(earlier) - set(files):
                    with writing(file, DemoError):
                        file.unlink()
                print(
                    f"Wrote {n_episodes} episodes, with a mean return of {total / n_episodes:.6g}, "
                    f"to {shown(folder)}: {', '.join(file.name for file in files)}"
                )
    return 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = make_parser(
        "record",
        "POLICY --output FOLDER [with KEY=VALUE ...]",
        "Record a team's episodes in ML-Agents' .demo format, a file for each seat. POLICY is a "
        f"checkpoint's folder, or '{SCRIPTED}' for the environment's own script.",
    )
    add = parser.add_argument
    add("--output", type=Path, required=True, metavar="FOLDER", help="where the files go")
    add_option(parser, "--episodes N", within(int, 1, 10**6), 20, "how many to record")
    add("--seed", type=within(int, 0, 2**32 - 1), help="(default: the checkpoint's, or 0)")
    add("--overwrite", action="store_true", help="replace the recordings that are in the folder")
    add_option(
        parser,
        "--package-version X.Y.Z",
        str,
        "4.0.0",
        "the C# package to write as: images are channel-last before 3.0",
    )
    flags = parse_with_settings(parser, argv)
    if len(flags.names) != 1:
        parser.error("name one POLICY; settings follow the word 'with'")
    if flags.names == [SCRIPTED] and not flags.assignments:
        parser.error("say what to play: add 'with env=NAME'")
    if flags.names == [SCRIPTED] and flags.load_step:
        parser.error("--load-step goes with a checkpoint")
    if not wire.version(flags.package_version):
        parser.error("--package-version must be a version such as 4.0.0")
    return flags


def _trained(checkpoint: Checkpoint, stage: Stage, env: Environment) -> Callable[[Rows], Actions]:
    from marl.checkpoints.policy import CheckpointPlayer  # imports torch

    require_fit(checkpoint, env.spec)
    return CheckpointPlayer(checkpoint.path, derive_seed(stage.seed, Stream.TEST_ACTIONS)).answer


def _scripted(stage: Stage, env: Environment) -> Callable[[Rows], Actions]:
    script = getattr(env, "scripted", None)
    if script is None:
        raise ConfigError(
            f"{stage.task} has no scripted team, as dungeon, push and soccer do. "
            "Record a checkpoint instead."
        )
    return lambda rows: script()
