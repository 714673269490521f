"""Collection with slow Python environments stepped in worker processes."""

from dataclasses import dataclass
from functools import partial

from marl.core.settings import setting
from marl.envs.contract import EnvContext, Environment
from marl.envs.factory import make_team
from marl.envs.team import TeamEnv
from marl.envs.workers.batch import WorkerBatch
from marl.envs.workers.supervision import DEFAULT_RESTARTS
from marl.runners.local import LocalRunner, RunnerSettings


@dataclass(frozen=True)
class ParallelSettings(RunnerSettings):
    n_workers: int | None = setting(
        None, "Processes that share the copies. By default, one per core.", at_least=1, at_most=1024
    )
    actor_timeout: float = setting(
        120.0, "Seconds without progress after which a worker or an actor is restarted.", above=0
    )


class ParallelRunner(LocalRunner):
    """Gives the same run as ``runner=episode``. Environments that batch themselves stay here."""

    Settings = ParallelSettings
    settings: ParallelSettings
    default_restarts = DEFAULT_RESTARTS

    def make_env(self, context: EnvContext) -> Environment:
        part = self.context.env
        if not issubclass(part.factory, TeamEnv):
            return super().make_env(context)
        n_workers, timeout = self.settings.n_workers, self.settings.actor_timeout
        return WorkerBatch(partial(make_team, part), context.n_copies, n_workers, timeout)
