"""From settings to the parts of a run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from marl.checkpoints.checkpoint import Checkpoint
from marl.checkpoints.policy import CheckpointPlayer
from marl.config import RunSettings, presets
from marl.config.reader import Reader
from marl.config.run import LearnerChoice
from marl.config.sources import Entry, merge
from marl.core.backend import Backend, accelerate
from marl.core.errors import ConfigError
from marl.core.memory import Need
from marl.core.schedules import Schedule
from marl.core.scheme import team_layout
from marl.core.seeding import Stream, derive_seed, generator
from marl.core.specs import ActionSpec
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
    torch.set_num_threads(settings.n_threads)
    t_env = checkpoint.t_env if checkpoint else 0
    seed = derive_seed(settings.seed, Stream.EVALUATION) if settings.evaluate else settings.seed
    meter = SimulationMeter()
    context = RunnerContext(
        env=settings.env,
        seed=seed,
        t_env=t_env,
        trains=not settings.evaluate,
        log_dir=log_dir,
        load_policy=partial(CheckpointPlayer, seed=derive_seed(seed, Stream.OTHER_TEAMS)),
        spectators=(*spectators, meter),
        mac=settings.mac,
        backend=settings.backend,
    )
    with closing(settings.runner.build(context)) as runner:
        spec, device = runner.spec, choose_device(settings)
        if checkpoint:
            checkpoint.require_spec(spec)
        supports = settings.learner.factory.supports(settings.learner.settings)
        if spec.actions.kind not in supports.actions:
            raise ConfigError(_refusal(settings, spec.actions))
        n_copies = getattr(settings.runner.settings, "batch_size_run", 1)
        room.require([playing := room.open_episodes(spec, n_copies)])
        if not settings.evaluate:
            room.require_time_to_play(n_copies, settings.t_max)
        if complete:
            settings = complete(runner)
            context.mac = settings.mac

        torch.manual_seed(derive_seed(settings.seed, Stream.WEIGHTS))
        with room.Weights(device) as weights:
            learner = settings.learner.build(settings.mac.build(spec))
        learner.to(device)
        anneal_time = settings.t_max if settings.anneal_time is None else settings.anneal_time
        learner.annealing = Schedule(0.0, 1.0, anneal_time, settings.anneal_shape)
        backend = accelerate(learner, settings.backend)
        runner.attach(learner.mac)

        common_reward = settings.runner.settings.rewards.common_reward
        layout = team_layout(spec, common_reward).extended(learner.mac.extra_scheme())
        rng = generator(settings.seed, Stream.SAMPLING, t_env)
        feeding = FeedContext(learner, layout, device, rng, settings.t_max)
        if settings.feed:
            feed: Feed = settings.feed.build(feeding)
        elif supports.on_policy:
            feed = FreshFeed(learner.settings.rollout, feeding)
        else:
            feed = ReplayFeed(learner.settings.replay, feeding)
        yield Parts(runner, learner, feed, device, backend, meter, [playing, weights.need])


def _refusal(settings: RunSettings, actions: ActionSpec) -> str:
    able = []
    for name in presets.preset_names("algs"):
        entries = merge(presets.defaults(), presets.load_algorithm(Entry(name, "")).layer)
        learner = Reader(entries).read(LearnerChoice).learner
        if actions.kind in learner.factory.supports(learner.settings).actions:
            able.append(name)
    advice = f" These can: {', '.join(able)}." if able else ""
    return f"{settings.name} can't learn {actions.kind} actions, which {settings.task} has.{advice}"
