"""Behavioural cloning, beside reinforcement learning."""

from functools import cached_property

import torch
from torch import Tensor

from marl.controllers.base import Controller
from marl.controllers.policy import PolicyController
from marl.controllers.value import ValueController
from marl.core.batch import EpisodeBatch
from marl.core.errors import SettingError
from marl.core.schedules import Schedule
from marl.data.buffer import ReplayBuffer
from marl.learners.optimiser import Optimiser, OptimiserSettings
from marl.learners.recordings import Recordings
from marl.learners.signals.settings import CloningSettings
from marl.ops.masked import masked_logits, masked_mean, pick

WINDOW = 32  # steps, for agents with memory; as many again warm it up
MARGIN = 0.1


class Cloning:
    """After each of a learner's updates, moves its controller towards the recorded actions.

    As in ML-Agents it has an Adam of its own, whose rate is ``bc_strength * lr`` and falls to 0 at
    ``bc_steps``. So it leaves the learner's loss alone, whatever that loss's scale.
    """

    not_saved = ("settings", "_windows")

    def __init__(
        self,
        settings: CloningSettings,
        mac: Controller,
        lr: float,
        recordings: Recordings,
        on_policy: bool,
    ) -> None:
        if mac.has_own_learner or not isinstance(mac, PolicyController | ValueController):
            raise SettingError(
                "bc_strength",
                f"a {type(mac).__name__} can't be cloned into. Set bc_strength=0; gail_strength "
                "learns from recordings with any algorithm.",
            )
        if not lr:
            raise SettingError("bc_strength", "it multiplies lr, which is 0. Set bc_strength=0.")
        self.settings, self.mac, self.recordings = settings, mac, recordings
        self.n_passes = settings.bc_epochs or (3 if on_policy else 1)
        lr *= 1.0 if settings.bc_strength is None else settings.bc_strength
        self.optimiser = Optimiser(OptimiserSettings(lr=lr, lr_finish=0), [mac])

    def update(self, batch: EpisodeBatch, t_env: int) -> dict[str, Tensor]:
        """A pass is over all the recordings, but no more of them than ``batch`` has steps."""
        settings, windows = self.settings, self._windows
        progress = Schedule(0.0, 1.0, settings.bc_steps or torch.inf)(t_env)
        if progress == 1:
            return {}
        self.optimiser.anneal_progress = progress
        windows_a_step = len(windows.items) / windows.steps_in_buffer
        count = max(round(int(batch.step_mask.sum()) * windows_a_step), 1)
        losses = []
        for _ in range(self.n_passes):
            chosen = torch.randperm(len(windows.items))[:count]
            n_minibatches = round(len(chosen) / (settings.bc_batch_size * windows_a_step))
            for items in chosen.tensor_split(min(max(n_minibatches, 1), len(chosen))):
                terms = self.loss(windows.gather(items.numpy()).to(batch.device))
                self.optimiser.step(terms)
                losses.append(terms["bc_loss"].detach())
        return {"bc_loss": torch.stack(losses).mean()}

    def loss(self, recorded: EpisodeBatch) -> dict[str, Tensor]:
        outputs, _, extras = self.mac.unroll(recorded)
        available = recorded["avail_actions"]
        if isinstance(self.mac, ValueController):
            joint = self.mac.joint
            misses = margin(outputs, joint.available(available), joint.index(recorded["actions"]))
        else:
            policy = self.mac.distribution(outputs, available)
            misses = (policy.mean.tanh() - recorded["continuous_actions"]).square().sum(-1)
            for i, log_probs in enumerate(policy.log_probs):
                misses = misses - pick(log_probs, recorded["actions"][..., i])
        return {"bc_loss": masked_mean(misses[:, :-1], recorded.decision_mask), **extras.losses}

    def __str__(self) -> str:
        steps = self.settings.bc_steps
        return "the agents clone them" + (f", less and less until step {steps:,}" if steps else "")

    @cached_property
    def _windows(self) -> ReplayBuffer:
        layout, remembers = self.recordings.layout, self.mac.has_memory
        windows = ReplayBuffer(
            layout.scheme,
            layout.groups,
            None,
            preprocess=layout.preprocess,
            window=WINDOW if remembers else 1,
            burn_in=WINDOW if remembers else 0,
        )
        for episode in self.recordings.episodes:
            windows.insert(episode)
        return windows


def margin(values: Tensor, available: Tensor, recorded: Tensor) -> Tensor:
    """``max_u (Q(u) + m [u ≠ û]) - Q(û)``, for values ``[..., U]`` and recorded actions û.

    Action values are no logits. This asks only that û be best, by a margin m, and leaves the rest
    to the TD loss. https://arxiv.org/abs/1704.03732
    """
    margins = torch.full_like(values, MARGIN).scatter(-1, recorded[..., None], 0.0)
    return masked_logits(values + margins, available).amax(-1) - pick(values, recorded)
