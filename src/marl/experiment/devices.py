"""``use_cuda=auto``: timing a run's update on the CPU and on the GPU."""

import math
import time
from dataclasses import replace
from statistics import fmean

import torch

from marl.config import RunSettings
from marl.core.batch import EpisodeBatch
from marl.core.clock import Clock
from marl.core.errors import SettingError
from marl.core.scheme import Layout
from marl.core.specs import EnvSpec
from marl.experiment.build import batch_layout, build_learner, choose_device
from marl.learners.base import Learner

MOST_UPDATES = 6  # the first compile, or record their graphs
ENOUGH_SECONDS = 3.0  # of those after the first


def has_gpu() -> bool:
    return torch.cuda.is_available()


def is_gpu_faster(settings: RunSettings, spec: EnvSpec, episode_steps: int) -> tuple[bool, str]:
    """And how that is known."""
    cpu, gpu = (
        seconds_an_update(replace(settings, use_cuda=use_cuda), spec, episode_steps)
        for use_cuda in (False, True)
    )
    times = f"{cpu * 1e3:,.1f} ms on the CPU and {gpu * 1e3:,.1f} on the GPU"
    return gpu < cpu, f"an update takes {times}"


def seconds_an_update(settings: RunSettings, spec: EnvSpec, episode_steps: int) -> float:
    """Of a learner that is then thrown away, with the batch's way to the device."""
    learner, device = build_learner(settings, spec)[0], choose_device(settings)
    layout = batch_layout(settings, learner)
    batch, seconds = _noise(layout, *batch_shape(learner, episode_steps)), list[float]()
    while len(seconds) < MOST_UPDATES and sum(seconds[1:]) < ENOUGH_SECONDS:
        began = time.perf_counter()
        learner.learn(batch.to(device), Clock(updates=len(seconds)))
        if device.type == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    return fmean(seconds[1:][-2:])  # two, as some learners train a part at every other update


def batch_shape(learner: Learner, episode_steps: int) -> tuple[int, int]:
    """How many stretches an update gets, and the steps of each."""
    if rollout := getattr(learner.settings, "rollout", None):
        total = rollout.rollout_steps or rollout.batch_size * episode_steps
        steps = min(episode_steps, rollout.fragment_steps or episode_steps, total)
        return math.ceil(total / steps), steps
    if replay := getattr(learner.settings, "replay", None):
        longest = (replay.window or episode_steps) + replay.burn_in * learner.mac.has_memory
        return replay.batch_size, min(episode_steps, longest)
    raise SettingError("use_cuda", "auto can't tell how large this learner's batches are.")


def _noise(layout: Layout, n_episodes: int, n_steps: int) -> EpisodeBatch:
    """Everyone acts, and takes the first action. Kernels would skip zeros and the dead."""
    data = {"filled": torch.ones(n_episodes, n_steps + 1, 1, dtype=torch.bool)}
    for name, field in layout.fields.items():
        shape = (*data["filled"].shape[: 1 if field.episode_const else 2], *field.shape)
        if field.dtype == torch.bool:
            data[name] = torch.full(shape, name not in ("terminated", "truncated"))
        else:
            data[name] = (torch.rand(shape) * (255 if field.dtype == torch.uint8 else 1)).to(
                field.dtype
            )
    return EpisodeBatch.of(layout, data)
