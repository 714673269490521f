"""From named sensors to one feature vector."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal, Protocol

import torch
from torch import Tensor, nn

from marl.core.episode import Episode
from marl.core.settings import setting
from marl.core.specs import EnvSpec, Sensor
from marl.nets.layers import mlp
from marl.nets.moments import Observer, RunningMoments, steps_of
from marl.ops.masked import masked_logits

STANDARD_LIMIT = 10.0  # deviations; a feature that has never varied must not explode when it does
PATCHES_A_SIDE, PATCH_FEATURES = 5, 16


class Fields(Protocol):
    """An ``EpisodeBatch``, or a plain mapping of the same names."""

    def __getitem__(self, name: str, /) -> Tensor: ...


@dataclass(frozen=True)
class EncoderSettings:
    encoder_dim: int = setting(64, "Features drawn from each image or entity list.", at_least=1)
    standardise_observations: bool = setting(
        False, "Standardise vector observations and states by their running mean and variance."
    )
    image_encoder: Literal["conv", "patches"] = setting(
        "conv", "A stack of convolutions, or one layer on patches, which is far quicker on grids."
    )


class VectorStandardiser(Observer):
    def __init__(self, sensor: Sensor) -> None:
        super().__init__()
        self.name = sensor.name
        self.moments = RunningMoments(sensor.shape[0])

    def observe(self, episodes: Sequence[Episode]) -> None:
        readings = steps_of(episodes, self.name)
        if readings.ndim == 3:  # one per agent, and the dead read zero
            readings = readings[steps_of(episodes, "alive")]
        self.moments.update(torch.as_tensor(readings))

    def forward(self, x: Tensor) -> Tensor:
        return self.moments.standardise(x).clamp(-STANDARD_LIMIT, STANDARD_LIMIT)


class ImageEncoder(nn.Module):
    """``[..., H, W, C]`` to ``[..., size]``. Convolutions halve the image until it is small."""

    def __init__(self, sensor: Sensor, size: int) -> None:
        super().__init__()
        height, width, channels = sensor.shape
        self.scale = 1 / 255 if sensor.dtype == "uint8" else 1.0
        layers: list[nn.Module] = []
        while not layers or max(height, width) > 6:
            stride = 2 if max(height, width) > 6 else 1
            wider = 32 if layers else 16
            layers += [nn.Conv2d(channels, wider, 3, stride, padding=1), nn.ReLU(inplace=True)]
            height, width, channels = -(-height // stride), -(-width // stride), wider
        head = nn.Linear(height * width * channels, size)
        self.layers = nn.Sequential(*layers, nn.Flatten(), head, nn.ReLU())
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):  # torch's default fades through a stack
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        images = x.flatten(0, -4).permute(0, 3, 1, 2) * self.scale
        return self.layers(images).unflatten(0, x.shape[:-3])


class PatchEncoder(nn.Module):
    """``[..., H, W, C]`` to ``[..., size]``: a layer on each of 5 × 5 patches, and one on all."""

    def __init__(self, sensor: Sensor, size: int) -> None:
        super().__init__()
        height, width, channels = sensor.shape
        side = -(-max(height, width) // PATCHES_A_SIDE)
        self.full_scale = 255 if sensor.dtype == "uint8" else 1
        self.weight = nn.Parameter(torch.empty(PATCH_FEATURES, channels, side, side))
        self.bias = nn.Parameter(torch.zeros(PATCH_FEATURES))
        self.head = nn.Linear(-(-height // side) * -(-width // side) * PATCH_FEATURES, size)
        # Small, so that what is learned of rare cells soon outweighs what the common ones add.
        nn.init.normal_(self.weight, std=0.3 * self.weight[0].numel() ** -0.5)
        nn.init.kaiming_normal_(self.head.weight, nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.patch_features(x)).relu()

    def patch_features(self, images: Tensor) -> Tensor:
        """``relu(W patch + b)``, patch after patch. Zeros fill the last row and column of them."""
        side, (height, width) = int(self.weight.shape[-1]), map(int, images.shape[-3:-1])
        planes = images.flatten(0, -4).permute(0, 3, 1, 2).to(self.weight.dtype) / self.full_scale
        if height % side or width % side:
            planes = nn.functional.pad(planes, (0, -width % side, 0, -height % side))
        features = nn.functional.conv2d(planes, self.weight, self.bias, stride=side).relu()
        return features.permute(0, 2, 3, 1).flatten(1).unflatten(0, images.shape[:-3])


class EntityEncoder(nn.Module):
    """``[..., most, F]`` to ``[..., size]``, whatever the order and number of the entities.

    Each feature is its own softmax-weighted mean over the entities. All-zero rows are padding.
    """

    def __init__(self, sensor: Sensor, size: int) -> None:
        super().__init__()
        self.embed = mlp([sensor.shape[1], size, 2 * size])

    def forward(self, x: Tensor) -> Tensor:
        present = x.ne(0).any(-1, keepdim=True)
        values, scores = self.embed(x).chunk(2, -1)
        return (masked_logits(scores, present).softmax(-2) * values * present).sum(-2)


class PerAgent(nn.Module):
    """A module of its own for each agent, on axis 2 of ``[B, T, A, ...]``."""

    def __init__(self, copies: Sequence[nn.Module]) -> None:
        super().__init__()
        self.copies = nn.ModuleList(copies)

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([copy(x[:, :, i]) for i, copy in enumerate(self.copies)], 2)


class Encoder(nn.Module):
    """Every sensor's features, joined in the sensors' order: ``[B, T, (A,) size]``.

    The entity lists named in ``in_order`` are not pooled: their rows are laid side by side.
    """

    def __init__(
        self,
        settings: EncoderSettings,
        sensors: Sequence[Sensor],
        copies: int = 1,
        in_order: Container[str | None] = (),
    ) -> None:
        super().__init__()
        self.names = [sensor.name for sensor in sensors]
        self.parts = nn.ModuleList(
            nn.Flatten(-2) if sensor.name in in_order else self._part(settings, sensor, copies)
            for sensor in sensors
        )
        self.widths = tuple(
            prod(s.shape) if s.kind == "vector" or s.name in in_order else settings.encoder_dim
            for s in sensors
        )
        self.size = sum(self.widths)
        patches = settings.image_encoder == "patches"
        self._as_bytes = {sensor.name for sensor in sensors if patches and sensor.kind == "image"}

    def forward(self, fields: Fields) -> Tensor:
        features = [
            part(fields[name] if name in self._as_bytes else fields[name].float())
            for name, part in zip(self.names, self.parts, strict=True)
        ]
        return features[0] if len(features) == 1 else torch.cat(features, -1)

    @staticmethod
    def _part(settings: EncoderSettings, sensor: Sensor, copies: int) -> nn.Module:
        if sensor.kind == "vector":
            return (
                VectorStandardiser(sensor) if settings.standardise_observations else nn.Identity()
            )
        for_images = PatchEncoder if settings.image_encoder == "patches" else ImageEncoder
        kind = for_images if sensor.kind == "image" else EntityEncoder
        modules = [kind(sensor, settings.encoder_dim) for _ in range(copies)]
        return PerAgent(modules) if copies > 1 else modules[0]


class StateEncoder(Encoder):
    """The global state, ``[B, T, size]``: the state sensors, or else all agents' observations."""

    def __init__(self, settings: EncoderSettings, spec: EnvSpec) -> None:
        super().__init__(settings, spec.state or spec.sensors, in_order=[spec.actions.targets])
        self.size *= 1 if spec.state else spec.n_agents

    def forward(self, fields: Fields) -> Tensor:
        return super().forward(fields).flatten(2)
