"""``marl watch``: a checkpoint's team, in a window or a recording."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import numpy as np

from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli.flags import make_parser, parse_with_settings, within
from marl.core.errors import EnvError
from marl.core.paths import shown
from marl.deploy.watch import PacedWindow, Showing, WindowClosed, draws_itself, stage_for_watching
from marl.viewing.recording import DEFAULT_FPS, open_recording
from marl.viewing.window import NoDisplayError, Window


def main(argv: list[str]) -> int:
    flags = _parse(argv)
    checkpoint = find_checkpoint(Path(flags.names[0]).expanduser().absolute(), flags.load_step)
    stage = stage_for_watching(checkpoint, flags.assignments)
    if flags.output and draws_itself(stage):
        raise EnvError("A Unity scene sends no pictures: it draws itself. Leave out --output.")

    with ExitStack() as opened, suppress(WindowClosed):
        show: Callable[[np.ndarray], None] = _ignore
        recording = window = None
        if flags.output:
            recording = opened.enter_context(closing(open_recording(flags.output, flags.fps)))
            show = recording.add
        elif not draws_itself(stage):
            window = PacedWindow(opened.enter_context(closing(_open_window())), flags.fps)
            show = window.show
        showing = Showing(checkpoint, stage, opened.enter_context(stage.open()))
        if not showing.has_pictures and not draws_itself(stage):
            raise EnvError(f"{stage.task} draws no pictures: its render() gives None.")

        print(f"Playing {shown(checkpoint.path)}", flush=True)
        n_episodes = flags.episodes or (1 if recording else None)
        for number in range(n_episodes) if n_episodes else count():
            if flags.follow:
                showing.follow(lambda: find_checkpoint(checkpoint.run_path, flags.load_step))
            t_env = showing.checkpoint.t_env
            if window:
                window.caption = f"marl: {stage.task}, step {t_env:,}"
            total, length = showing.episode(show)
            outcome = f"return {total:.6g} in {length} steps"
            print(f"Episode {number}: {outcome} (checkpoint {t_env})", flush=True)
    if recording:
        print(f"Wrote {recording.n_frames} frames to {recording.path}")
    return 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = make_parser(
        "watch", "CHECKPOINT [with KEY=VALUE ...]", "Watch a checkpoint play, or record it."
    )
    add = parser.add_argument
    add("--output", type=Path, metavar="FILE", help="record to a .gif or .mp4, with no window")
    add(
        "--episodes",
        type=within(int, 1, 10**9),
        metavar="N",
        help="(default: until the window is closed; 1 for a recording)",
    )
    add("--fps", type=within(float, 0.1, 240), default=DEFAULT_FPS, help="(default: %(default)g)")
    add("--follow", action="store_true", help="before each episode, look for a newer checkpoint")
    flags = parse_with_settings(parser, argv)
    if len(flags.names) != 1:
        parser.error("name one CHECKPOINT; settings follow the word 'with'")
    if flags.follow and flags.load_step not in (0, "best"):
        parser.error("--follow goes with --load-step latest or best")
    return flags


def _open_window() -> Window:
    try:
        return Window()
    except NoDisplayError as error:
        raise NoDisplayError(f"{error} Record instead: add --output team.gif") from None


def _ignore(frame: np.ndarray) -> None:
    pass
