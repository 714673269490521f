"""Completing a run's settings, from the weights that it starts with and from its scene."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Protocol

from marl.checkpoints.checkpoint import Checkpoint
from marl.config import Config, RunSettings, scene_defaults
from marl.config.scene_defaults import Choices, Scene
from marl.config.sources import CHECKPOINT, from_values
from marl.core.curriculum import Curriculum
from marl.core.errors import SettingError
from marl.core.scheme import team_layout
from marl.core.specs import EnvSpec
from marl.core.survey import Survey
from marl.core.words import counted
from marl.experiment import devices


class Surveyable(Protocol):
    spec: EnvSpec

    def survey(self, parameters: Mapping[str, float], /) -> Survey | None: ...


class Fitting:
    """``config`` is final once ``complete`` has been called. ``sources`` give starting weights."""

    def __init__(self, config: Config, sources: Sequence[Checkpoint] = ()) -> None:
        self.config = reduce(_shaped_as, sources, config)
        self.reasons: dict[str, str] = {}  # for each key that the scene decided
        self.told: str | None = None
        self.survey: Survey | None = None

    def complete(self, runner: Surveyable) -> RunSettings:
        self._fit_the_scene(runner)
        if self.config.settings.use_cuda == "auto":
            self._choose_device(runner)
        return self.config.settings

    def _fit_the_scene(self, runner: Surveyable) -> None:
        if waiting := self.config.pending:
            self.config = self.config.for_team(n_agents := runner.spec.n_agents)
            numbers = " ".join(f"{key}={self.config.values[key]}" for key in waiting)
            self._tell(f"The team has {counted(n_agents, 'agent')}, so {numbers}.")
        config = self.config
        if not (scene_defaults.open_keys(config) or scene_defaults.lowerable_keys(config)):
            return
        if survey := self.look(runner):
            scene = Scene(runner.spec, survey, team_layout(runner.spec).row_bytes)
            choices = scene_defaults.choose(config, scene)
            self.config = choices.applied()
            self._tell(_told(scene, choices) if choices else None)
            self.reasons = {key: choice.reason for key, choice in choices.items()}
        else:
            self._tell("This runner can't survey the scene, so no default follows from it.")

    def _choose_device(self, runner: Surveyable) -> None:
        """The choice takes the place of ``auto``, so that a resume or a repeat keeps to it."""
        settings = self.config.settings
        if settings.evaluate:
            use_cuda, why = False, "nothing is trained"
        elif not devices.has_gpu():
            use_cuda, why = False, "there is no GPU"
        elif survey := self.look(runner):
            use_cuda, why = devices.is_gpu_faster(settings, runner.spec, survey.episode_steps)
        else:
            raise SettingError("use_cuda", "auto needs a runner that can survey the scene.")
        self.config = self.config.under(from_values({"use_cuda": use_cuda}, "by use_cuda=auto"))
        self.reasons["use_cuda"] = why
        self._tell(f"Updates run on the {'GPU' if use_cuda else 'CPU'}, as {why}.")

    def look(self, runner: Surveyable) -> Survey | None:
        # Not with the run's seed, so that all seeds get the same settings.
        parameters = Curriculum(self.config.settings.env_parameters).values(0)
        self.survey = self.survey or runner.survey(parameters)
        return self.survey

    def _tell(self, lines: str | None) -> None:
        self.told = "\n".join(filter(None, (self.told, lines))) or None


def _shaped_as(config: Config, source: Checkpoint) -> Config:
    """The keys that shape a network, and that nothing sets, are as ``source`` had them."""
    theirs = {"image_encoder": source.config.get("image_encoder", "conv")}
    if source.config.get("critic_type") == config.values.get("critic_type") == "poca_critic":
        theirs["critic_use_rnn"] = source.config["critic_use_rnn"]
    return config.over(from_values(theirs, CHECKPOINT, by_user=False))


def _told(scene: Scene, choices: Choices) -> str:
    reasons = {f"{key}={choice.value}": choice.reason for key, choice in choices.items()}
    width = max(map(len, reasons))
    table = "\n".join(f"  {setting:<{width}}  {why}" for setting, why in reasons.items())
    return f"The scene has {scene}.\nSo, for keys that nothing has set:\n{table}"
