"""One run from start to end: train or evaluate, and say how it went."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from marl.checkpoints.checkpoint import Checkpoint, find_step
from marl.checkpoints.store import CheckpointStore
from marl.compat.pymarl_models import PyMARLModels, find_models
from marl.compat.pymarl_weights import NETWORKS, load_pymarl
from marl.config import Config, RunSettings
from marl.core.errors import MarlError
from marl.core.paths import command_line, shown
from marl.core.specs import EnvSpec
from marl.core.words import counted
from marl.experiment.build import build
from marl.experiment.build_league import build_league
from marl.experiment.devices import has_gpu
from marl.experiment.display import Display
from marl.experiment.fitting import Fitting
from marl.experiment.folders import RunFolders
from marl.experiment.logger import Logger, Sink, TensorBoardSink
from marl.experiment.loop import Loop
from marl.experiment.room import explaining_a_full_gpu, require_room
from marl.experiment.training import Solo
from marl.experiment.wandb_sink import WandbSink
from marl.experiment.weights import load_critic, load_weights
from marl.export.delivery import deliver
from marl.runners.base import Spectator
from marl.viewing.live_view import LiveView
from marl.viewing.replays import Replays
from marl.viewing.window import NoDisplayError

Source = Checkpoint | PyMARLModels


def execute(
    config: Config,
    folders: RunFolders,
    sinks: Sequence[Sink] = (),
    program: Sequence[str] = ("marl",),
    follow: Callable[[Loop, RunFolders], AbstractContextManager[None]] | None = None,
) -> dict[str, float]:
    """Returns the latest value of every statistic.

    ``program`` starts the commands that it prints; with none, they are Python's calls.
    ``follow`` surrounds the training or the test, once all is loaded.
    """
    settings, began = config.settings, time.monotonic()
    with ExitStack() as cleanup:
        cleanup.enter_context(_exits_as_failures())
        cleanup.enter_context(explaining_a_full_gpu())
        cleanup.callback(folders.release)
        display = cleanup.enter_context(closing(Display()))
        logger = cleanup.enter_context(closing(Logger(sinks)))
        for line in _opening_lines(config):
            display.say(line)
        if settings.use_wandb and not settings.evaluate:
            logger.sinks.append(WandbSink(config, folders))
        open_loop = _league_loop if settings.has_several_policies else _solo_loop
        loop = open_loop(config, folders, logger, display, cleanup)
        settings, store = loop.settings, loop.store
        if follow:
            cleanup.enter_context(follow(loop, folders))
        if settings.evaluate:
            report = loop.test()
            episodes = counted(settings.test_nepisode, "test episode")
            display.say(f"{episodes}:\n{display.table(report)}")
            loop.tell("on_test", report)
            return logger.latest

        if settings.use_tensorboard:
            logger.sinks.append(TensorBoardSink(folders.curves))
        try:
            loop.train()
        except BaseException as ending:
            display.close()
            if store and store.saved:
                if isinstance(ending, KeyboardInterrupt):
                    with suppress(KeyboardInterrupt):  # a second one must not hide the advice
                        for line in _models_for_the_game(store, folders):
                            display.say(line)
                advice = _command(program, settings, store.folder)
                step = store.saved[-1].t_env
                display.say(f"\nThe last checkpoint is of step {step:,}. Resume with:\n  {advice}")
            raise
        display.close()
        display.say(_closing_summary(loop, folders, program, time.monotonic() - began))
        return logger.latest


def _solo_loop(
    config: Config, folders: RunFolders, logger: Logger, display: Display, cleanup: ExitStack
) -> Loop:
    settings = config.settings
    paths = settings.checkpoint_path, settings.init_from, settings.critic_from
    start, weights, critic = (_one_policy(p, settings) if p else None for p in paths)
    checkpoint = start if isinstance(start, Checkpoint) else None
    fitting = Fitting(config, [s for s in (weights, critic) if isinstance(s, Checkpoint)])
    spectators = _spectators(config, folders, display, cleanup)
    parts = cleanup.enter_context(
        build(settings, checkpoint, folders.env_logs, spectators, fitting.complete)
    )
    config, settings, spec = fitting.config, fitting.config.settings, parts.runner.spec
    parts.meter.total = fitting.survey.steps if fitting.survey else 0
    logger.record_run(config.values, fitting.reasons, parts.backend)
    display.say(f"{settings.name} on {settings.task}, seed {settings.seed}: {spec}")
    display.say(str(parts.backend))
    if fitting.told:
        display.say(fitting.told)
    if not settings.evaluate:
        survey = partial(fitting.look, parts.runner)
        require_room(parts.feed, parts.needs, settings.t_max, survey)
    loop = Loop(config, Solo(config, parts), logger, display, _store(config, folders, spec))
    _load(loop, start, weights, critic)
    return loop


def _one_policy(path: Path, settings: RunSettings) -> Source:
    found = find_models(path, settings.load_step)
    return found.only() if isinstance(found, Checkpoint) else found


def _league_loop(
    config: Config, folders: RunFolders, logger: Logger, display: Display, cleanup: ExitStack
) -> Loop:
    settings = config.settings
    path = settings.checkpoint_path
    start = find_step(path, settings.load_step) if path else None
    how = "Self-play" if settings.self_play else "A policy for each behaviour"
    display.say(f"{how} on {settings.task}, seed {settings.seed}.")
    parts = cleanup.enter_context(build_league(config, start, folders.env_logs, display.say))
    logger.record_run(parts.config.values, parts.reasons, parts.backend)
    store = _store(parts.config, folders, parts.league.lead.learner.spec)
    loop = Loop(parts.config, parts.league, logger, display, store)
    _load(loop, start, None, None)
    return loop


def _store(config: Config, folders: RunFolders, spec: EnvSpec) -> CheckpointStore | None:
    settings = config.settings
    if settings.evaluate or not settings.save_model:
        return None
    return CheckpointStore(folders.models, config.values, spec, settings.keep_checkpoints)


@contextmanager
def _exits_as_failures() -> Iterator[None]:
    """Or an environment's ``sys.exit(0)`` would tell a script that the run had finished."""
    try:
        yield
    except SystemExit as request:
        frames = traceback.extract_tb(request.__traceback__)
        where = [frame for frame in frames if frame.name != "exit"][-1]  # W&B wraps sys.exit
        raise MarlError(
            f"The run was cut short by sys.exit({request.code!r}), in {where.name} "
            f"({where.filename}, line {where.lineno})."
        ) from request


def _opening_lines(config: Config) -> list[str]:
    settings = config.settings
    lines = [getattr(settings.env.settings, "banner", lambda: None)(), *config.notices]
    if settings.use_cuda is True and has_gpu():
        lines.append("Updates run on the GPU. With use_cuda=auto, the faster device is taken.")
    elif settings.use_cuda is True:
        lines.append("CUDA is not available, so this runs on the CPU.")
    return [line for line in lines if line]


def _spectators(
    config: Config, folders: RunFolders, display: Display, cleanup: ExitStack
) -> list[Spectator]:
    spectators: list[Spectator] = []
    if config.settings.save_replay:
        spectators.append(Replays(folders.replays, display.say))
    if config.settings.render:
        try:
            spectators.append(cleanup.enter_context(closing(LiveView(config))))
        except NoDisplayError as error:
            display.say(f"{error} To record test episodes instead, add save_replay=True.")
    return spectators


def _load(loop: Loop, start: Source | None, weights: Source | None, critic: Source | None) -> None:
    """From ``checkpoint_path``, ``init_from`` and ``critic_from``."""
    learner, values, say = loop.training.lead.learner, loop.config.values, loop.display.say
    if isinstance(weights, PyMARLModels):
        say(load_pymarl(learner, weights, values, ["agent"], optional=["mixer", "critic"]))
    elif weights:
        say(load_weights(learner, weights, values))
    if isinstance(critic, PyMARLModels):
        say(load_pymarl(learner, critic, values, ["critic"]))
    elif critic:
        say(load_critic(learner, critic, values))
    if isinstance(start, PyMARLModels):
        say(load_pymarl(learner, start, values, ["agent"] if loop.settings.evaluate else NETWORKS))
        loop.skip_to(start.t_env)
    elif start:
        say(f"Loading {shown(start.path)}")
        (loop.load_for_testing if loop.settings.evaluate else loop.resume)(start)


def _closing_summary(
    loop: Loop, folders: RunFolders, program: Sequence[str], seconds: float
) -> str:
    clock, settings, final = loop.clock, loop.settings, loop.logger.latest["test_return_mean"]
    ending = (
        "Stopped by a callback after"
        if loop.ends_early and clock.t_env < settings.t_max
        else "Finished in"
    )
    lines = [
        f"\n{ending} {timedelta(seconds=round(seconds))}: {counted(clock.t_env, 'step')}, "
        f"{counted(clock.episodes, 'episode')}, {counted(clock.updates, 'update')}.",
        f"Final test return: {final:.4g} ({counted(settings.test_nepisode, 'episode')}).",
        f"Tests took {loop.meter.share(clock.t_env):.0%} of the simulation.",
    ]
    if clock.agent_steps and not clock.updates:
        lines.append(
            "Nothing was learned: too few episodes ended. Raise t_max, or lower batch_size."
        )
    lines += _models_for_the_game(loop.store, folders)
    if settings.use_tensorboard:
        curves = command_line(["tensorboard", "--logdir", shown(folders.curves.parent)])
        lines.append(f"See the curves:\n  {curves}")
    if loop.store and (best := loop.store.best):
        evaluate = _command(program, settings, folders.models, evaluate=True)
        lines.insert(2, f"Best: {best.test_return:.4g} at step {best.t_env:,} (load_step=best).")
        lines.append(f"Evaluate this run:\n  {evaluate}")
    return "\n".join(lines)


def _models_for_the_game(store: CheckpointStore | None, folders: RunFolders) -> list[str]:
    """Writes them from the last checkpoint, and returns what to say of that."""
    if not (store and store.saved):
        return []
    last = Checkpoint.at(store.saved[-1].path)
    policies = [last.of(name) for name in last.behaviours] or [last]
    return [told for policy in policies if (told := deliver(policy, folders.onnx))]


def _command(
    program: Sequence[str], settings: RunSettings, models: Path, evaluate: bool = False
) -> str:
    keys: dict[str, object] = {"checkpoint_path": shown(models)}
    if evaluate:
        keys["evaluate"] = True
    if shown(settings.local_results_path) != "results":
        keys["local_results_path"] = shown(settings.local_results_path)
    if program:
        return command_line([*program, "with", *(f"{key}={value}" for key, value in keys.items())])
    words = [f"{key}={value!r}" for key, value in keys.items()]
    if evaluate:
        return f"marl.evaluate({', '.join([repr(shown(models)), *words[2:]])})"
    return f"marl.train({', '.join(words)})"
