"""The game's reward and the signals that are on, each at its strength."""

from torch import Tensor

from marl.core.batch import EpisodeBatch
from marl.core.rewards import RewardSettings
from marl.core.specs import EnvSpec
from marl.learners.recordings import Recordings
from marl.learners.signals.base import Signal
from marl.learners.signals.curiosity import Curiosity
from marl.learners.signals.gail import GAIL
from marl.learners.signals.rnd import RND
from marl.learners.signals.settings import SignalSettings, idle_keys


class Mixture:
    """It is no module, so that a checkpoint fits a run that has other signals on."""

    not_saved = ("settings",)

    def __init__(self, settings: SignalSettings, spec: EnvSpec, rewards: RewardSettings) -> None:
        self.settings = settings
        paths = filter(None, (settings.demos.demo_path, settings.gail_demo_path))
        by_path = {path: Recordings(path, spec, rewards) for path in paths}
        self.recordings = by_path[path] if (path := settings.demos.demo_path) else None
        self.curiosity = Curiosity(settings, spec) if settings.curiosity_strength else None
        self.rnd = RND(settings, spec) if settings.rnd_strength else None
        self.gail = None
        if settings.gail_strength and (path := settings.gail_demo_path or path):
            self.gail = GAIL(settings, spec, by_path[path])

    @property
    def on(self) -> list[Signal]:
        return [signal for signal in (self.curiosity, self.rnd, self.gail) if signal is not None]

    def mixed(self, rewards: Tensor, batch: EpisodeBatch) -> Tensor:
        """``rewards`` are the game's, ``[B, T - 1, 1 or A]``."""
        if self.settings.extrinsic_strength != 1:
            rewards = self.settings.extrinsic_strength * rewards
        return sum((signal.of(batch) for signal in self.on), rewards)

    def notes(self) -> list[str]:
        """Lines for the user, on the keys of the signals that are off."""
        off = [name for name in ("curiosity", "rnd", "gail") if getattr(self, name) is None]
        return [line for n in off for line in idle_keys(self.settings, f"{n}_", f"{n}_strength")]
