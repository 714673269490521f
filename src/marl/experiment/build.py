"""From settings to the parts of a run."""

import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from marl.checkpoints.checkpoint import Checkpoint
from marl.checkpoints.policy import CheckpointPlayer, require_playable
from marl.config import RunSettings, presets
from marl.config.reader import Reader
from marl.config.run import LearnerChoice
from marl.config.sources import Entry, merge
from marl.core.backend import Backend, accelerate, compile_ahead
from marl.core.errors import ConfigError
from marl.core.garbage import importing
from marl.core.memory import Need
from marl.core.schedules import Schedule
from marl.core.scheme import Layout, team_layout
from marl.core.seeding import Stream, derive_seed, generator
from marl.core.specs import ActionSpec, EnvSpec
from marl.experiment import room
from marl.experiment.meter import SimulationMeter
from marl.learners.base import Learner
from marl.learners.feeds.base import Feed, FeedContext
from marl.learners.feeds.fresh import FreshFeed
from marl.learners.feeds.replay import ReplayFeed
from marl.runners.base import Runner, RunnerContext, Spectator


@dataclass
class Parts:
    runner: Runner
    learner: Learner
    feed: Feed
    device: torch.device
    backend: Backend
    meter: SimulationMeter = field(default_factory=SimulationMeter)
    needs: list[Need] = field(default_factory=list)  # of memory, beside the feed's


def choose_device(settings: RunSettings) -> torch.device:
    return torch.device("cuda" if settings.use_cuda and torch.cuda.is_available() else "cpu")


def use_cores(settings: RunSettings) -> None:
    torch.set_num_threads(settings.n_threads)
    is_on_gpu = settings.use_cuda is True and torch.cuda.is_available()
    if not is_on_gpu and settings.backend == "auto" and not settings.evaluate:
        compile_ahead()


@contextmanager
def build(
    settings: RunSettings,
    checkpoint: Checkpoint | None = None,
    log_dir: Path | None = None,
    spectators: Sequence[Spectator] = (),
    complete: Callable[[Runner], RunSettings] | None = None,
) -> Iterator[Parts]:
    """Untrained parts, whose environments are closed however the block ends.

    ``complete`` may change the controller's and the learner's settings once those are running.
    """
    use_cores(settings)
    meter = SimulationMeter()
    context = runner_context(settings, checkpoint, log_dir, (*spectators, meter))
    with closing(settings.runner.build(context)) as runner:
        spec = runner.spec
        if checkpoint and settings.evaluate:
            require_playable(checkpoint, spec)
        elif checkpoint:
            checkpoint.require_spec(spec)
        require_support(settings, spec)
        n_copies = getattr(settings.runner.settings, "batch_size_run", 1)
        room.require([playing := room.open_episodes(spec, n_copies)])
        if not settings.evaluate:
            room.require_time_to_play(n_copies, settings.t_max)
        if complete:
            settings = complete(runner)
            context.mac = settings.mac
        learner, backend, weights = build_learner(settings, spec)
        runner.attach(learner.mac)
        feed = build_feed(settings, learner, context.t_env)
        yield Parts(
            runner, learner, feed, choose_device(settings), backend, meter, [playing, weights]
        )


def runner_context(
    settings: RunSettings,
    checkpoint: Checkpoint | None,
    log_dir: Path | None,
    spectators: Sequence[Spectator] = (),
) -> RunnerContext:
    seed = derive_seed(settings.seed, Stream.EVALUATION) if settings.evaluate else settings.seed
    return RunnerContext(
        env=settings.env,
        seed=seed,
        t_env=checkpoint.t_env if checkpoint else 0,
        trains=not settings.evaluate,
        log_dir=log_dir,
        load_policy=partial(CheckpointPlayer, seed=derive_seed(seed, Stream.OTHER_TEAMS)),
        spectators=spectators,
        mac=settings.mac,
        backend=settings.backend,
        device=str(choose_device(settings)),
    )


def require_support(settings: RunSettings, spec: EnvSpec) -> None:
    supports = settings.learner.factory.supports(settings.learner.settings)
    if spec.actions.kind not in supports.actions:
        raise ConfigError(_refusal(settings, spec.actions))


def build_learner(settings: RunSettings, spec: EnvSpec) -> tuple[Learner, Backend, Need]:
    """With its kernels, and the memory that its weights will take."""
    device = choose_device(settings)
    if "torch._dynamo" not in sys.modules:  # an optimiser would import it, more slowly
        with importing():
            importlib.import_module("torch._dynamo")
    torch.manual_seed(derive_seed(settings.seed, Stream.WEIGHTS))
    with room.Weights(device) as weights:
        learner = settings.learner.build(settings.mac.build(spec))
    learner.to(device)
    anneal_time = settings.t_max if settings.anneal_time is None else settings.anneal_time
    learner.annealing = Schedule(0.0, 1.0, anneal_time, settings.anneal_shape)
    return learner, accelerate(learner, settings.backend, settings.precision), weights.need


def batch_layout(settings: RunSettings, learner: Learner) -> Layout:
    common_reward = settings.runner.settings.rewards.common_reward
    return team_layout(learner.spec, common_reward).extended(learner.mac.extra_scheme())


def build_feed(settings: RunSettings, learner: Learner, t_env: int) -> Feed:
    layout = batch_layout(settings, learner)
    rng = generator(settings.seed, Stream.SAMPLING, t_env)
    feeding = FeedContext(learner, layout, choose_device(settings), rng, settings.t_max)
    if settings.feed:
        return settings.feed.build(feeding)
    if learner.supports(learner.settings).on_policy:
        return FreshFeed(learner.settings.rollout, feeding)
    return ReplayFeed(learner.settings.replay, feeding)


def _refusal(settings: RunSettings, actions: ActionSpec) -> str:
    able = []
    for name in presets.preset_names("algs"):
        entries = merge(presets.defaults(), presets.load_algorithm(Entry(name, "")).layer)
        learner = Reader(entries).read(LearnerChoice).learner
        if actions.kind in learner.factory.supports(learner.settings).actions:
            able.append(name)
    advice = f" These can: {', '.join(able)}." if able else ""
    return f"{settings.name} can't learn {actions.kind} actions, which {settings.task} has.{advice}"
