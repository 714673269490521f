"""Completing a run's settings, from the weights that it starts with and from its scene."""

import textwrap
from collections.abc import Sequence
from functools import reduce

from marl.checkpoints.checkpoint import Checkpoint
from marl.config import Config, RunSettings, scene_defaults
from marl.config.scene_defaults import Choices, Scene
from marl.config.sources import CHECKPOINT, from_values
from marl.core.curriculum import Curriculum
from marl.core.scheme import team_layout
from marl.core.survey import Survey
from marl.runners.base import Runner


class Fitting:
    """``config`` is final once ``complete`` has been called. ``sources`` give starting weights."""

    def __init__(self, config: Config, sources: Sequence[Checkpoint] = ()) -> None:
        self.config = reduce(_shaped_as, sources, config)
        self.reasons: dict[str, str] = {}  # for each key that the scene decided
        self.told: str | None = None
        self.survey: Survey | None = None

    def complete(self, runner: Runner) -> RunSettings:
        if not (
            scene_defaults.open_keys(self.config) or scene_defaults.lowerable_keys(self.config)
        ):
            return self.config.settings
        if survey := self.look(runner):
            scene = Scene(runner.spec, survey, team_layout(runner.spec).row_bytes)
            choices = scene_defaults.choose(self.config, scene)
            self.config, self.told = choices.applied(), _told(scene, choices) if choices else None
            self.reasons = {key: choice.reason for key, choice in choices.items()}
        else:
            self.told = "This runner can't survey the scene, so no default follows from it."
        return self.config.settings

    def look(self, runner: Runner) -> Survey | None:
        parameters = Curriculum(self.config.settings.env_parameters).values(0)
        self.survey = self.survey or runner.survey(parameters)
        return self.survey


def _shaped_as(config: Config, source: Checkpoint) -> Config:
    """The keys that shape a network, and that nothing sets, are as ``source`` had them."""
    keys, had = ["image_encoder"], {"image_encoder": "conv"} | source.config
    if source.config.get("critic_type") == config.values.get("critic_type") == "poca_critic":
        keys.append("critic_use_rnn")
    theirs = {key: had[key] for key in keys}
    return config.over(from_values(theirs, CHECKPOINT, by_user=False))


def _told(scene: Scene, choices: Choices) -> str:
    settings = [f"{key}={choice.value}" for key, choice in choices.items()]
    width = max(map(len, settings))
    reasons = [choice.reason for choice in choices.values()]
    table = "\n".join(f"{s:<{width}}  {why}" for s, why in zip(settings, reasons, strict=True))
    heading = f"The scene has {scene}.\nSo, for keys that nothing has set:"
    return f"{heading}\n{textwrap.indent(table, '  ')}"
