"""Branched actions as one flat choice, for methods that need a value per action."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from marl.core.errors import ConfigError
from marl.core.specs import ActionSpec

MAX_JOINT_ACTIONS = 1024


class JointActions:
    """Numbers every way of choosing in all branches at once; the last branch counts fastest."""

    def __init__(self, actions: ActionSpec) -> None:
        self.n = actions.n_joint
        self._branches = list(actions.branches)
        self._flat = len(actions.branches) == 1
        if not self._flat and self.n > MAX_JOINT_ACTIONS:
            raise ConfigError(
                f"The action branches {actions.branches} make {self.n:,} joint actions, and "
                f"value-based methods take at most {MAX_JOINT_ACTIONS:,}. "
                "Policy-gradient methods such as mappo keep the branches apart."
            )
        self._choices = np.indices(actions.branches).reshape(-1, self.n).T  # [n, branches]
        self._mask_columns = self._choices + [0, *accumulate(actions.branches)][:-1]
        self._strides = self.n // np.cumprod(actions.branches)

    def split(self, joint: np.ndarray) -> np.ndarray:
        """``[...]`` to ``[..., branches]``."""
        return self._choices.take(joint, 0)

    def index(self, actions: Tensor) -> Tensor:
        """``[..., branches]`` to ``[...]``."""
        if self._flat:
            return actions[..., 0]
        return (actions * torch.from_numpy(self._strides).to(actions.device)).sum(-1)

    def available(self, avail_actions: Tensor) -> Tensor:
        """``[..., choices]`` to ``[..., n]``: allowed where every branch allows its part."""
        if self._flat:
            return avail_actions
        columns = torch.from_numpy(self._mask_columns).to(avail_actions.device)
        # A branch that allows nothing must not void what the others forbid.
        branches = [mask | ~mask.any(-1, True) for mask in avail_actions.split(self._branches, -1)]
        return torch.cat(branches, -1)[..., columns].all(-1)
