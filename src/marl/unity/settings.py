"""The keys of ``env=unity``, all under ``env_args``."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from marl.core.catalog import ENVIRONMENTS
from marl.core.errors import SettingError
from marl.core.settings import Part, setting
from marl.envs.contract import EnvSettings


@dataclass(frozen=True)
class UnitySettings(EnvSettings):
    path: Path | None = setting(
        None, "A Unity build. With neither it nor editor, a stand-in plays."
    )
    args: tuple[str, ...] = setting((), "More command-line arguments for the build.")
    editor: bool = setting(False, "Wait for Play in the Unity editor.")
    port: int | None = setting(
        None,
        "The port to listen on. Default: 0, for any free one; 5004 for the editor.",
        at_least=0,
        at_most=65535,
    )
    timeout: float | None = setting(
        None, "Seconds to wait for Unity. Default: 60; 600 for the editor.", above=0
    )
    num_areas: int | None = setting(
        None,
        "Areas for a TrainingAreaReplicator to make. Default: 1; 8 in the stand-in.",
        at_least=1,
        at_most=100_000,
    )
    map_name: str = setting("3m", "The skirmish map that the stand-in hosts.")

    learning_time_scale: float = setting(
        20.0, "Game speed while training.", above=0, at_most=100, alias="learning_time_scale"
    )
    test_time_scale: float = setting(
        20.0,
        "Game speed while testing; 1 is real time.",
        above=0,
        at_most=100,
        alias="test_time_scale",
    )
    no_graphics: bool = setting(False, "Run the build without a window. Cameras then see nothing.")
    width: int = setting(84, "The width of the build's window.", at_least=1, at_most=16384)
    height: int = setting(84, "The height of the build's window.", at_least=1, at_most=16384)
    quality_level: int | None = setting(
        None, "An index into the project's quality levels.", at_least=0, at_most=1000
    )

    behaviour: str | None = setting(
        None, "The behaviour to train, if there are several. Commas join behaviours into one team."
    )
    others: dict[str, Path] = setting(
        {}, "A checkpoint for each other behaviour to follow. The rest act at random."
    )
    team_size: int | None = setting(
        None, "The most agents in a team. Default: as many as decide first.", at_least=1
    )
    ungrouped: Literal["independent", "team"] = setting(
        "independent", "Whether agents in no group are copies of a one-agent task, or one team."
    )
    state_sensor: str | None = setting(
        None, "A sensor that holds the global state, and that the agents then don't see."
    )
    target_sensor: str | None = setting(
        None, "A buffer sensor whose rows are, in order, the last choices of the only branch."
    )
    hard_reset: bool = setting(False, "Reset the scene after each episode. It must have one area.")
    target_frame_rate: int = setting(
        -1, "The most frames a second; -1 is no limit.", at_least=-1, at_most=100_000
    )
    capture_frame_rate: int = setting(
        60, "Frames to a second of game time; 0 follows the clock.", at_least=0, at_most=100_000
    )

    def __post_init__(self) -> None:
        if self.editor and self.path is not None:
            raise SettingError("editor", "choose the editor or a build (env_args.path), not both.")
        if self.behaviour is not None and not all(behaviour_names(self.behaviour)):
            raise SettingError("behaviour", f"'{self.behaviour}' has an empty name.")
        if self.stand_in:
            Part.named(ENVIRONMENTS, "skirmish", map_name=self.map_name)  # refuses an unknown map

    @property
    def stand_in(self) -> bool:
        return self.path is None and not self.editor

    def task(self) -> str:
        if self.path is not None:
            return "unity-build-" + re.sub(r"[^\w.-]+", "_", self.path.stem)
        return "unity-editor" if self.editor else f"unity-stand-in-{self.map_name}"

    def banner(self) -> str | None:
        if not self.stand_in:
            return None
        return (
            f"This is a stand-in for Unity, not Unity: marl's own player, hosting skirmish "
            f"{self.map_name}. To train on your game, add env_args.path=PATH_TO_BUILD "
            "or env_args.editor=True."
        )


def behaviour_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
