"""What a function or another library's class makes: a ``TeamEnv``, or one that we adapt."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import gymnasium

from marl.config.reader import run_key
from marl.core.catalog import ENVIRONMENTS
from marl.core.errors import EnvError, SettingError
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.envs.adapters.common import AdapterSettings, construct
from marl.envs.adapters.gym import GymEnv, GymSettings
from marl.envs.adapters.images import Layout
from marl.envs.adapters.pettingzoo import PettingZooEnv, PettingZooSettings
from marl.envs.split import TeamsSettings
from marl.envs.team import TeamEnv
from marl.envs.wrappers import Wrapper, WrapperSettings, wrap

_OPEN: "WeakValueDictionary[int, MadeEnv]" = WeakValueDictionary()  # by the id of what was made


@dataclass(frozen=True)
class MadeSettings(TeamsSettings, AdapterSettings):
    env: str = run_key("", "The function or class.")
    image_layout: Layout | None = setting(None, "As for `gym` and `pettingzoo`.")
    single_agent: bool = setting(False, "As for `gym`.")


class MadeEnv(Wrapper):
    Settings = MadeSettings

    def __init__(self, settings: MadeSettings) -> None:
        name = settings.env.rpartition(":")[2]
        made = construct(name, ENVIRONMENTS.load(settings.env), settings.kwargs)
        self._core = getattr(made, "unwrapped", made)
        if id(self._core) in _OPEN:
            raise EnvError(f"'{name}' must make a new environment each time: a run plays several.")
        super().__init__(_adapted(made, name, settings))
        _OPEN[id(self._core)] = self

    def close(self) -> None:
        _OPEN.pop(id(self._core), None)
        super().close()


def _adapted(made: Any, name: str, settings: MadeSettings) -> TeamEnv:
    layout, single_agent = settings.image_layout, settings.single_agent
    if isinstance(made, gymnasium.Env):
        return GymEnv(GymSettings(key=name, image_layout=layout, single_agent=single_agent), made)
    if single_agent:
        raise SettingError("env_args.single_agent", "it is only for Gymnasium's environments.")
    if hasattr(made, "possible_agents") or hasattr(made, "agent_iter"):
        return PettingZooEnv(
            PettingZooSettings(key=name, image_layout=layout, sides=settings.sides), made
        )
    if settings.sides:
        raise SettingError("env_args.sides", "it is only for PettingZoo's environments.")
    if not isinstance(made, TeamEnv):
        raise SettingError(
            "env",
            f"'{name}' must make a marl.TeamEnv, a Gymnasium environment or a parallel one of "
            f"PettingZoo's, not {type(made).__name__}. For a class written for PyMARL, use "
            "env=pymarl and give the class as env_args.key.",
        )
    if layout:
        raise SettingError("env_args.image_layout", "a TeamEnv's spec says what is an image.")
    if not isinstance(getattr(made, "spec", None), EnvSpec):
        raise EnvError(f"{type(made).__name__} must set self.spec to a marl.EnvSpec.")
    own = getattr(made, "settings", None)
    return wrap(made, own) if isinstance(own, WrapperSettings) else made
