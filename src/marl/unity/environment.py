"""``env=unity``: one team in builds, the editor or the stand-in player."""

from collections.abc import Mapping

from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions, EnvContext, Environment, Rows
from marl.unity.match import UnityMatch
from marl.unity.settings import UnitySettings


class UnityEnv(Environment):
    Settings = UnitySettings
    can_replay = False
    as_match = UnityMatch

    def __init__(self, settings: UnitySettings, context: EnvContext) -> None:
        self._match = match = UnityMatch(settings, context, apart=False)
        self.spec, self.exclusive, self.scenes = match.teams[0].spec, match.exclusive, match.scenes

    @property
    def n_slots(self) -> int:  # type: ignore[override]
        return self._match.joined[0].n_slots

    def reset(self, seeds: EpisodeSeeds) -> Rows:
        return self._match.reset(seeds)[0]

    def step(self, actions: Actions) -> Rows:
        return self._match.step([actions])[0]

    def set_testing(self, testing: bool) -> None:
        self._match.set_testing(testing)

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        self._match.set_parameters(parameters)

    def close(self) -> None:
        self._match.close()
