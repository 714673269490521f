"""From settings to a league: a learner for each behaviour of the game."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from marl.checkpoints.checkpoint import Checkpoint, find_step
from marl.checkpoints.policy import players_of
from marl.config import Config, per_agent
from marl.config.behaviours import KEY, Behaviour, own_layers, resolve_behaviour
from marl.config.sources import CHECKPOINT, Entry, merge
from marl.core.backend import Backend
from marl.core.errors import CheckpointError, SettingError, nearest
from marl.core.memory import Need
from marl.core.seeding import Stream, derive_seed
from marl.core.specs import EnvSpec
from marl.core.survey import Survey
from marl.core.teams import Team
from marl.experiment import room
from marl.experiment.build import (
    build_feed,
    build_learner,
    require_support,
    runner_context,
    use_cores,
)
from marl.experiment.fitting import Fitting
from marl.experiment.league import League
from marl.experiment.training import Trainee
from marl.experiment.weights import load_critic, load_weights
from marl.runners.league import LeagueRunner, Member

_TESTING_KEYS = ("test_nepisode", "test_interval", "test_share", "test_give_up", "test_at_start")


@dataclass
class LeagueParts:
    league: League
    config: Config  # final, with every behaviour's settings under its name
    reasons: dict[str, str]  # for each key that the scene decided
    backend: Backend  # the first behaviour's


@dataclass
class _Surveyed:
    """A team, as ``Fitting`` sees a runner."""

    spec: EnvSpec
    survey: Callable[[Mapping[str, float]], Survey]


@dataclass
class _Built:
    behaviour: Behaviour
    trainee: Trainee
    fitting: Fitting
    backend: Backend
    needs: list[Need]
    loads: list[Callable[[], str]] = field(default_factory=list)  # of weights from other runs


@contextmanager
def build_league(
    run: Config, checkpoint: Checkpoint | None, log_dir: Path | None, say: Callable[[str], None]
) -> Iterator[LeagueParts]:
    """Its environments are closed however the block ends. ``checkpoint`` is left to be loaded."""
    settings, named = run.settings, list(own_layers(run))
    if checkpoint and not checkpoint.behaviours:
        raise CheckpointError(
            f"{checkpoint.path} holds one policy, so a run with one for each behaviour can't "
            f"resume it. To start from its weights, give it as init_from or {KEY}.NAME.init_from."
        )
    for name in named:  # a mistake must not wait for the game to start
        _resolve(run, name, settings.t_max, checkpoint)
    use_cores(settings)
    context = runner_context(settings, checkpoint, log_dir)
    with closing(LeagueRunner(settings.runner.settings, context, named)) as runner:
        teams = _teams_by_behaviour(run, runner, say)
        frozen = {n for n in teams if _resolve(run, n, settings.t_max, checkpoint).frozen}
        if frozen == teams.keys():
            raise SettingError(KEY, "every behaviour is frozen, so none can be trained or tested.")
        # The first trained team is the measure for counts of the whole run.
        n_agents = next(team.spec.n_agents for name, team in teams.items() if name not in frozen)
        run = run.for_team(n_agents, per_agent.OF_THE_RUN)
        settings = run.settings
        trained = {name: team for name, team in teams.items() if name not in frozen}
        shares, built = _shares(run, trained, checkpoint), {}
        for number, name in enumerate(teams):
            behaviour = _resolve(run, name, shares.get(name, 0), checkpoint)
            built[name] = _build(behaviour, number, teams[name], runner, say)
        built = dict(sorted(built.items(), key=lambda item: item[0] in frozen))
        runner.attach({name: _member(own) for name, own in built.items()}, settings.self_play)
        for name, own in built.items():
            for load in own.loads:
                say(f"{name}: {load()}")
        if settings.test_opponent:
            runner.test_opponents = players_of(find_step(settings.test_opponent), runner.teams)
        if not settings.evaluate:
            room.require([need for own in built.values() for need in own.needs])

        behaviours = {name: own.behaviour for name, own in built.items()}
        trainees = {name: own.trainee for name, own in built.items()}
        stored = checkpoint.behaviours if checkpoint else ()
        resumed = {name for name, own in built.items() if name in stored and not own.loads}
        for name in built.keys() - resumed if checkpoint else ():
            say(f"{name} is not taken from the checkpoint.")
        league = League(runner, behaviours, trainees, resumed)
        surveys = (own.fitting.survey for own in built.values())
        league.meter.total = sum(survey.steps for survey in surveys if survey)
        reasons = league.labelled({n: own.fitting.reasons for n, own in built.items()})
        backend = next(iter(built.values())).backend
        yield LeagueParts(league, _final(run.for_team(n_agents), behaviours), reasons, backend)


def _teams_by_behaviour(
    run: Config, runner: LeagueRunner, say: Callable[[str], None]
) -> dict[str, Team]:
    teams: dict[str, Team] = {}
    for team in runner.teams:
        if (first := teams.setdefault(team.behaviour, team)).spec != team.spec:
            raise SettingError(
                "env",
                f"{first.name} and {team.name} would share a policy, but one has {first.spec}, "
                f"and the other {team.spec}.",
            )
    listed = ", ".join(team.name for team in runner.teams)
    if run.settings.self_play and len({team.side for team in runner.teams}) < 2:
        raise SettingError(
            "self_play",
            f"it needs two sides, but the run plays only {listed}. In Unity, give opponents "
            "different Team Ids; for PettingZoo, set env_args.sides.",
        )
    named = own_layers(run)
    for name in named.keys() - teams.keys():
        is_old = all(entry.origin == CHECKPOINT for entry in named[name].values())
        if teams.keys() - named.keys() and not is_old:  # so it may be a slip of the pen
            raise SettingError(
                f"{KEY}.{name}", f"the game has only {listed}.{nearest(name, teams)}"
            )
        say(f"The settings of {name} have no effect in this run, which plays {listed}.")
    return teams


def _resolve(run: Config, name: str, t_max: int, checkpoint: Checkpoint | None) -> Behaviour:
    record = checkpoint.config[KEY].get(name) if checkpoint else None
    behaviour = resolve_behaviour(run, name, t_max, record)
    if behaviour.frozen and (source := _source(behaviour.config, name, "init_from")):
        return resolve_behaviour(run, name, t_max, record, trained_as=source.config)
    if behaviour.frozen and not record:
        raise SettingError(f"{KEY}.{name}.frozen", f"it needs weights: set {KEY}.{name}.init_from.")
    return behaviour


def _shares(
    run: Config, teams: Mapping[str, Team], checkpoint: Checkpoint | None
) -> dict[str, int]:
    """The steps that each behaviour without a ``t_max`` of its own can expect."""
    left, rates = run.settings.t_max, {}
    for name, team in teams.items():
        behaviour, n_agents = _resolve(run, name, 0, checkpoint), team.spec.n_agents
        own = behaviour.config.for_team(n_agents).settings
        if behaviour.has_own_t_max:
            left -= min(own.t_max, run.settings.t_max // len(teams))  # it may not get that far
        else:
            rates[name] = own.self_playing.turn_steps / n_agents if run.settings.self_play else 1
    return {name: round(left * rate / sum(rates.values())) for name, rate in rates.items()}


def _source(config: Config, name: str, key: str) -> Checkpoint | None:
    path = getattr(config.settings, key)
    found = path and find_step(path, config.settings.load_step)
    return found and (found.of(name) if name in found.behaviours else found.only())


def _build(
    behaviour: Behaviour, number: int, team: Team, runner: LeagueRunner, say: Callable[[str], None]
) -> _Built:
    config, name = behaviour.config, team.behaviour
    weights, critic = (_source(config, name, key) for key in ("init_from", "critic_from"))
    rewards = config.settings.runner.settings.rewards
    require_support(config.settings, team.spec)
    room.require([playing := room.open_episodes(team.spec, runner.settings.batch_size_run)])
    surveyed = _Surveyed(team.spec, partial(runner.survey, team, rewards))
    fitting = Fitting(config, [source for source in (weights, critic) if source])
    settings = fitting.complete(surveyed)
    # Behaviours of one shape must not start with the same weights.
    settings = replace(settings, seed=derive_seed(settings.seed, Stream.BEHAVIOURS, number))
    learner, backend, need = build_learner(settings, team.spec)
    feed = build_feed(settings, learner, runner.context.t_env)
    sides = ", ".join(str(own.side) for own in runner.teams if own.behaviour == name)
    role = "frozen" if behaviour.frozen else settings.name
    for line in (f"{name} (side {sides}), {role}: {team.spec}", *config.notices, str(backend)):
        say(line)
    if fitting.told:
        say(fitting.told)
    needs = [playing, need, *(feed.needs(fitting.survey.episode_steps) if fitting.survey else ())]
    config = fitting.config
    built = _Built(
        replace(behaviour, config=config),
        Trainee(config, learner, feed, behaviour.frozen),
        fitting,
        backend,
        needs,
    )
    for load, source in ((load_weights, weights), (load_critic, critic)):
        if source:
            built.loads.append(partial(load, learner, source, config.values))
    return built


def _member(built: _Built) -> Member:
    trainee, settings = built.trainee, built.trainee.config.settings
    rewards, frozen = settings.runner.settings.rewards, built.behaviour.frozen
    return Member(trainee.learner.mac, trainee.clock, rewards, settings.self_playing, frozen)


def _final(run: Config, behaviours: Mapping[str, Behaviour]) -> Config:
    """The first behaviour's scene decides the tests. Behaviours' own limits add up to ``t_max``."""
    trained = [own for own in behaviours.values() if not own.frozen]
    decided = {key: e for key, e in trained[0].config.entries.items() if key in _TESTING_KEYS}
    if all(own.has_own_t_max for own in trained) and not run.entries["t_max"].by_user:
        total = sum(own.config.settings.t_max for own in trained)
        decided["t_max"] = Entry(total, "by the behaviours", by_user=False)
    final = replace(run, entries=merge(run.entries, decided)).over({})
    return replace(
        final, values=final.values | {KEY: {n: b.recorded() for n, b in behaviours.items()}}
    )
