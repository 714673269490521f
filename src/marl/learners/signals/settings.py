"""The keys of the reward signals, and of learning from recordings."""

from dataclasses import dataclass, fields
from pathlib import Path

from marl.core.errors import SettingError
from marl.core.settings import group, setting
from marl.nets.encoders import EncoderSettings

_WIDTH = {"at_least": 1, "at_most": 16_384}


@dataclass(frozen=True)
class DemoSettings:
    demo_path: Path | None = setting(
        None, "A `.demo` file, or a folder of them, to clone and to fill a buffer with."
    )


@dataclass(frozen=True)
class SignalSettings:
    extrinsic_strength: float = setting(1.0, "Weight of the game's own reward.", at_least=0)
    curiosity_strength: float = setting(
        0.0, "Weight of the reward for surprising steps; 0 is off.", at_least=0
    )
    curiosity_lr: float = setting(3e-4, "The learning rate of curiosity's networks.", at_least=0)
    curiosity_hidden_dim: int = setting(128, "Width of curiosity's features.", **_WIDTH)
    rnd_strength: float = setting(
        0.0, "Weight of the reward for rare observations; 0 is off.", at_least=0
    )
    rnd_lr: float = setting(1e-4, "The learning rate of RND's predictor.", at_least=0)
    rnd_hidden_dim: int = setting(128, "Width of RND's networks.", **_WIDTH)
    gail_strength: float = setting(
        0.0, "Weight of the reward for resembling the recordings; 0 is off.", at_least=0
    )
    gail_lr: float = setting(3e-4, "The learning rate of GAIL's discriminator.", at_least=0)
    gail_hidden_dim: int = setting(128, "Width of GAIL's discriminator.", **_WIDTH)
    gail_use_actions: bool = setting(False, "It judges actions too, not only observations.")
    gail_demo_path: Path | None = setting(None, "GAIL's recordings; by default, `demo_path`.")
    demos: DemoSettings = group(DemoSettings)
    encoder: EncoderSettings = group(EncoderSettings)

    def __post_init__(self) -> None:
        if self.gail_strength and not (self.gail_demo_path or self.demos.demo_path):
            raise SettingError("gail_strength", "it needs recordings: set demo_path.")


@dataclass(frozen=True)
class CloningSettings:
    bc_strength: float | None = setting(
        None,
        "Behavioural cloning's learning rate, as a multiple of `lr`; with `demo_path`, 1.",
        at_least=0,
    )
    bc_steps: int = setting(50_000, "Steps in which cloning fades away; 0 is never.", at_least=0)
    bc_batch_size: int = setting(128, "Recorded steps in each of its minibatches.", at_least=1)
    bc_epochs: int | None = setting(
        None,
        "Its passes after each update; by default 3 on-policy, and 1 off-policy.",
        at_least=1,
        at_most=100_000,
    )
    demos: DemoSettings = group(DemoSettings)

    def __post_init__(self) -> None:
        if self.bc_strength and not self.demos.demo_path:
            raise SettingError("bc_strength", "it needs recordings: set demo_path.")


def idle_keys(settings: SignalSettings | CloningSettings, prefix: str, needs: str) -> list[str]:
    """Lines on the keys of a part that is off, and which are not at their defaults."""
    return [
        f"'{key.name}' has no effect without {needs}."
        for key in fields(settings)
        if key.name.startswith(prefix)
        and key.name != f"{prefix}strength"
        and getattr(settings, key.name) != key.default
    ]
