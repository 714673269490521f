"""Collection in the learner's own process."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from marl.controllers.base import Controller, Situation
from marl.core.collection import Collected, Demand
from marl.core.episode import EpisodeSummary
from marl.core.errors import SettingError
from marl.core.rewards import RewardSettings
from marl.core.seeding import EpisodeSeeds, Stream, derive_seed, generator
from marl.core.settings import group, setting
from marl.core.stateful import State
from marl.core.survey import Survey
from marl.envs.contract import EnvContext, Environment
from marl.envs.factory import make_env
from marl.envs.workers.supervision import Supervised, SupervisionSettings, Supervisor
from marl.runners.acting import Acting
from marl.runners.base import Runner, RunnerContext
from marl.runners.rollout import Rollout
from marl.runners.survey import survey
from marl.runners.watchdog import Watchdog

MAX_CALLS_PER_ROUND = 200
BORROWED_ROUNDS = 3  # episodes per slot between tests, at least


@dataclass(frozen=True)
class RunnerSettings:
    batch_size_run: int = setting(
        8, "Copies of the environment that play at once.", at_least=1, at_most=65_536
    )
    longest_episode: int | None = setting(
        None,
        "Stop the run if an episode that is needed whole has more steps. By default 30,000, or "
        "fewer if the first ones take 1 GB.",
        at_least=1,
    )
    act_on_gpu: bool = setting(
        False, "Act with the agent network that is trained, recorded by `backend=compile`."
    )
    env_on_gpu: bool = setting(
        False, "Under `act_on_gpu`, leave the readings of an environment that runs there on it."
    )
    rewards: RewardSettings = group(RewardSettings)
    supervision: SupervisionSettings = group(SupervisionSettings)


class LocalRunner(Runner):
    """Acts for all copies in one call. Tests get copies of their own, where those can be had."""

    Settings: type = RunnerSettings
    default_restarts = 0  # someone may be watching, and would rather know at once

    def __init__(self, settings: RunnerSettings, context: RunnerContext) -> None:
        self.settings, self.context = settings, context
        self._seeds = EpisodeSeeds(derive_seed(context.seed, Stream.TRAIN_ENV, context.t_env))
        self._rng = generator(context.seed, Stream.TRAIN_ACTIONS, context.t_env)
        self._parameters: Mapping[str, float] = {}
        self._ended_since_test = 0
        with ExitStack() as self._opened:
            self._train_env = self._test_env = self._open(testing=not context.trains)
            if context.trains and not self._train_env.exclusive:
                self._test_env = self._open(testing=True)
            self._opened = self._opened.pop_all()
        self.spec, self.exclusive = self._train_env.spec, self._train_env.exclusive

    @property
    def restarts(self) -> int:
        return sum(env.supervisor.restarts for env in {self._train_env, self._test_env})

    def make_env(self, context: EnvContext) -> Environment:
        return make_env(self.context.env, context)

    def survey(self, parameters: Mapping[str, float]) -> Survey:
        self._set_parameters(parameters)
        self._test_env.set_testing(False)  # nobody wants to watch it in real time
        return survey(self._test_env, self.settings.rewards)

    def attach(self, controller: Controller) -> None:
        on_gpu = self.settings.act_on_gpu, self.settings.env_on_gpu
        self._acting = Acting(controller, self.context.backend, *on_gpu)
        acting = self._acting.controller
        rewards, spectators = self.settings.rewards, self.context.spectators
        watchdog = Watchdog(self.spec.actions, self.settings.longest_episode)
        self._training = Rollout(self._train_env, acting, rewards, spectators, watchdog)
        self._testing = Rollout(self._test_env, acting, rewards, spectators, watchdog)

    def sync(self, parameters: Mapping[str, float]) -> None:
        self._acting.sync()
        self._set_parameters(parameters)

    def _set_parameters(self, parameters: Mapping[str, float]) -> None:
        if parameters != self._parameters:
            self._parameters = dict(parameters)
            for env in {self._train_env, self._test_env}:
                env.set_parameters(parameters)

    def collect(self, demand: Demand, t_env: int) -> Collected:
        if not self._training.started:
            self._train_env.set_testing(False)
            self._training.start(self._seeds)
        collected = Collected()
        for _ in range(MAX_CALLS_PER_ROUND):
            self._training.pursue(demand, t_env, self._rng, collected)
            if collected.meets(demand):
                if demand.cut:
                    self._training.cut(collected)
                break
        self._ended_since_test += len(collected.summaries)
        if self.restarts:
            collected.totals["restarts"] = self.restarts
        return collected

    def ready_to_test(self) -> bool:
        """A test in a borrowed environment drops the open episodes: long ones might never end."""
        borrowed = self._test_env is self._train_env
        return not borrowed or self._ended_since_test >= BORROWED_ROUNDS * self._train_env.n_slots

    def test(self, n_episodes: int, t_env: int) -> list[EpisodeSummary]:
        if self._test_env is self._train_env:
            self._training.stop()
            self._ended_since_test = 0
        self._test_env.set_testing(True)
        seeds = EpisodeSeeds(derive_seed(self.context.seed, Stream.TEST_ENV, t_env))
        rng = generator(self.context.seed, Stream.TEST_ACTIONS, t_env)
        with ExitStack() as watched:
            for spectator in self.context.spectators:
                watched.enter_context(spectator.testing(self._test_env, t_env))
            return self._testing.play(n_episodes, seeds, Situation("test", t_env, rng))

    def state_dict(self) -> State:
        return {
            "rng": self._rng.bit_generator.state,
            "rollout": self._training.snapshot(),
            "ended_since_test": self._ended_since_test,
        }

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._ended_since_test = state.get("ended_since_test", 0)
        if state["rollout"] is not None:
            self._training.restore(state["rollout"])

    def close(self) -> None:
        self._opened.close()

    def _open(self, testing: bool) -> Supervised:
        run = self.context
        stream = Stream.TEST_ENV if testing else Stream.TRAIN_ENV
        first_seed = derive_seed(run.seed, stream, run.t_env)
        logs = run.log_dir and run.log_dir / ("test" if testing else "train")
        n_copies = self.settings.batch_size_run
        device = run.device if self.settings.env_on_gpu else None

        def make(life: int) -> Environment:
            seed = derive_seed(first_seed, life) if life else first_seed
            return self.make_env(EnvContext(n_copies, seed, logs, run.load_policy, device))

        supervisor = Supervisor(self.settings.supervision, self.default_restarts)
        env = self._opened.enter_context(Supervised(make, supervisor, self._seeds))
        if device and not env.readings_device:
            raise SettingError("env_on_gpu", f"{run.env.name} has its readings in main memory.")
        return env
