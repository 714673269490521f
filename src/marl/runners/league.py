"""Collection for several behaviours at once, in the learners' own process."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from marl.config.run import SelfPlaySettings
from marl.controllers.base import Controller
from marl.core.clock import Clock
from marl.core.collection import Collected, Demand
from marl.core.episode import EpisodeSummary
from marl.core.errors import EnvError, SettingError
from marl.core.rewards import RewardSettings
from marl.core.seeding import EpisodeSeeds, Stream, derive_seed, generator
from marl.core.stateful import State
from marl.core.survey import Survey
from marl.core.teams import Team
from marl.envs.contract import EnvContext, Rows
from marl.envs.factory import make_match
from marl.envs.match import Match, Viewpoint
from marl.runners.acting import Acting, Snapshots
from marl.runners.arena import Arena, Lineup, Player, Result
from marl.runners.base import RunnerContext
from marl.runners.local import BORROWED_ROUNDS, MAX_CALLS_PER_ROUND, RunnerSettings
from marl.runners.self_play import LATEST, LEARNING, Pool, SelfPlay
from marl.runners.survey import SEED, survey

_FIXED = 0  # in a test, the role of the side that is not tested


@dataclass
class Member:
    """What the runner knows of a behaviour."""

    controller: Controller
    clock: Clock
    rewards: RewardSettings
    self_play: SelfPlaySettings
    frozen: bool


class LeagueRunner:
    """A test plays each trained side in turn against fixed opponents: random ones, by default."""

    def __init__(
        self, settings: RunnerSettings, context: RunnerContext, expected: Collection[str] = ()
    ) -> None:
        if settings.env_on_gpu:
            raise SettingError("env_on_gpu", "it is for a run with one policy.")
        self.settings, self.context = settings, context
        self.self_play: SelfPlay | None = None
        self.test_opponents: Mapping[str, Player] = {}  # by behaviour
        self._seeds = EpisodeSeeds(derive_seed(context.seed, Stream.TRAIN_ENV, context.t_env))
        self._rng = generator(context.seed, Stream.TRAIN_ACTIONS, context.t_env)
        self._parameters: Mapping[str, float] = {}
        self._at_random: set[str] = set()  # the behaviours that are filling their buffers
        self._ended_since_test = 0
        with ExitStack() as opened:
            self.match = self._for_tests = opened.enter_context(
                self._open(context.trains, expected)
            )
            if context.trains and not self.match.exclusive:
                self._for_tests = opened.enter_context(self._open(False, expected))
            if self._for_tests.teams != self.match.teams:
                both = (", ".join(t.name for t in m.teams) for m in (self.match, self._for_tests))
                raise EnvError(
                    f"Copies of the game began with different teams: {'; and '.join(both)}. Name "
                    "every behaviour under `behaviours`; if sizes vary, set env_args.team_size."
                )
            self._opened = opened.pop_all()
        self.teams = self.match.teams
        self._training = Arena(self.match, self._in_training, settings.longest_episode)
        self._testing = Arena(self._for_tests, self._in_test, settings.longest_episode)

    def survey(
        self, team: Team, rewards: RewardSettings, parameters: Mapping[str, float]
    ) -> Survey:
        self._set_parameters(parameters)
        self._for_tests.set_testing(False)
        rng = generator(SEED, Stream.OTHER_TEAMS)
        return survey(Viewpoint(self._for_tests, self.teams.index(team), rng), rewards)

    def attach(self, members: Mapping[str, Member], self_play: bool) -> None:
        """Comes once, with the controllers just as they were built."""
        backend = self.context.backend
        self._members = members
        self._acting = {
            name: Acting(m.controller, backend, self.settings.act_on_gpu)
            for name, m in members.items()
        }
        if self_play:
            pools = {
                name: Pool(m.self_play, Snapshots(self._acting[name].controller, backend), m.clock)
                for name, m in members.items()
            }
            self.self_play = SelfPlay(self.teams, pools)

    def sync(self, parameters: Mapping[str, float]) -> None:
        for acting in self._acting.values():
            acting.sync()
        self._set_parameters(parameters)

    def collect(self, demands: Mapping[str, Demand]) -> dict[str, Collected]:
        """Plays until one of the learning behaviours has what it demands."""
        arena = self._training
        self._at_random = {name for name, demand in demands.items() if demand.random}
        arena.lineup = self._lineup(set(demands))
        if not arena.started:
            self.match.set_testing(False)
            arena.start(self._seeds)
        rounds: dict[str, Collected] = defaultdict(Collected)
        results: list[Result] = []
        for _ in range(MAX_CALLS_PER_ROUND):
            results += arena.step(self._rng, rounds)
            for name, demand in demands.items():
                if demand.fragment:
                    arena.cut(name, rounds[name], demand.fragment)
            if met := [name for name, demand in demands.items() if rounds[name].meets(demand)]:
                for name in met:
                    if demands[name].cut:
                        arena.cut(name, rounds[name])
                break
        self._ended_since_test += len(results)
        learned = Counter({name: own.agent_steps for name, own in rounds.items()})
        arena.decisions.subtract(learned)  # which leaves those made as an opponent
        if self.self_play:
            self.self_play.count(learned, results)
        return {name: rounds[name] for name in demands}

    def ready_to_test(self) -> bool:
        """A test in a borrowed match drops the open episodes: long ones might never end."""
        borrowed = self._for_tests is self.match
        return not borrowed or self._ended_since_test >= BORROWED_ROUNDS * self._training.n_slots

    def test(
        self, n_episodes: int, t_env: int, on_rows: Callable[[Rows], None]
    ) -> dict[str, list[EpisodeSummary]]:
        if self._for_tests is self.match:
            self._training.stop()
            self._ended_since_test = 0
        self._for_tests.set_testing(True)
        self._testing.on_rows = on_rows
        rng = generator(self.context.seed, Stream.TEST_ACTIONS, t_env)
        summaries: dict[str, list[EpisodeSummary]] = {}
        for lineup in self._test_lineups():
            seeds = EpisodeSeeds(derive_seed(self.context.seed, Stream.TEST_ENV, t_env))
            summaries = self._testing.play(lineup, n_episodes, seeds, rng) | summaries
        return summaries

    def state_dict(self) -> State:
        arena = self._training
        return {
            "rng": self._rng.bit_generator.state,
            "ended_since_test": self._ended_since_test,
            "arena": arena.snapshot(),
            "decisions": dict(arena.decisions),
        }

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._ended_since_test = state.get("ended_since_test", 0)
        self._training.decisions.update(state["decisions"])
        if state["arena"] is not None:
            self._training.restore(state["arena"])

    def close(self) -> None:
        self._opened.close()

    def _lineup(self, learning: set[str]) -> Lineup:
        arena = self._training
        if not self.self_play:
            return tuple(LEARNING if team.behaviour in learning else LATEST for team in self.teams)
        frozen = {name for name, member in self._members.items() if member.frozen}
        for name, pool in self.self_play.pools.items():
            own = (i for i, team in enumerate(self.teams) if team.behaviour == name)
            playing = {role for team in own for role in arena.roles(team)}
            if name not in frozen:
                pool.advance(arena.decisions.pop(name, 0), playing, self._rng)
        return self.self_play.lineup(learning, frozen)

    def _test_lineups(self) -> Iterator[Lineup]:
        """One for each side that has a trained behaviour which no earlier side has."""
        untested = {name for name, member in self._members.items() if not member.frozen}
        for side in sorted({team.side for team in self.teams}):
            if own := untested & {team.behaviour for team in self.teams if team.side == side}:
                untested -= own
                yield tuple(LATEST if team.side == side else _FIXED for team in self.teams)

    def _in_training(self, team: Team, role: int) -> Player:
        name = team.behaviour
        member, controller = self._members[name], self._acting[name].controller
        if role == LEARNING:
            t_env, rewards = member.clock.t_env, member.rewards
            return Player(
                controller, "random" if name in self._at_random else "train", t_env, rewards
            )
        if role == LATEST:
            return Player(controller, "test" if member.frozen else "train", member.clock.t_env)
        assert self.self_play
        return self.self_play.pools[name].player(role)

    def _in_test(self, team: Team, role: int) -> Player:
        member, controller = self._members[team.behaviour], self._acting[team.behaviour].controller
        if member.frozen:
            return Player(controller, "test", member.clock.t_env)
        if role == _FIXED:
            return self.test_opponents.get(team.behaviour, Player())
        return Player(controller, "test", member.clock.t_env, member.rewards)

    def _set_parameters(self, parameters: Mapping[str, float]) -> None:
        if parameters != self._parameters:
            self._parameters = dict(parameters)
            for match in {self.match, self._for_tests}:
                match.set_parameters(parameters)

    def _open(self, training: bool, expected: Collection[str]) -> Match:
        run = self.context
        seed = derive_seed(run.seed, Stream.TRAIN_ENV if training else Stream.TEST_ENV, run.t_env)
        logs = run.log_dir and run.log_dir / ("train" if training else "test")
        context = EnvContext(self.settings.batch_size_run, seed, logs, run.load_policy)
        return make_match(run.env, context, expected)
