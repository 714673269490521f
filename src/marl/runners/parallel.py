"""Collection with slow Python environments stepped in worker processes."""

from dataclasses import dataclass
from functools import partial

from marl.core.settings import setting
from marl.envs.contract import EnvContext, Environment
from marl.envs.factory import make_team
from marl.envs.team import TeamEnv
from marl.envs.workers.batch import WorkerBatch
from marl.runners.local import LocalRunner, RunnerSettings


@dataclass(frozen=True)
class ParallelSettings(RunnerSettings):
    n_workers: int | None = setting(
        None, "Processes that share the copies. By default, one per core.", at_least=1, at_most=1024
    )


class ParallelRunner(LocalRunner):
    """Gives the same run as ``runner=episode``. Environments that batch themselves stay here."""

    Settings = ParallelSettings
    settings: ParallelSettings

    def make_env(self, context: EnvContext) -> Environment:
        part = self.context.env
        if not issubclass(part.factory, TeamEnv):
            return super().make_env(context)
        return WorkerBatch(partial(make_team, part), context.n_copies, self.settings.n_workers)
