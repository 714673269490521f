"""Parts that keep their state where no ``state_dict`` looks, and whose results depend on it."""

import itertools
import logging
import random
import threading
from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

import marl
from marl.learners.q_learner import QSettings


class Smoother:
    def __init__(self, learner):
        self.mean, self.lock, self.learner = 0.0, threading.Lock(), learner

    def __call__(self, x):
        self.mean += 0.1 * (x - self.mean)
        return self.mean


class HoardingAgent(marl.Agent):
    @dataclass(frozen=True)
    class Settings:
        pass

    def __init__(self, settings, sizes):
        super().__init__()
        self.n_features = 4
        self.projection = torch.randn(sizes.n_inputs, 4)
        self.layers = [nn.Linear(4, 4), nn.Dropout(0.1)]
        self.head = nn.Linear(4, sizes.n_outputs)
        self.favourite = 0

    def forward(self, x, memory, context):
        features = self.layers[1](self.layers[0](x @ self.projection.to(x.device)))
        values = self.head(features)
        bonus = torch.eye(values.shape[-1], device=x.device)[self.favourite]
        return marl.AgentOutput(values + 100 * bonus, features, memory)


@dataclass(frozen=True)
class HoarderSettings(QSettings):
    pull: float = marl.setting(0.5, "A number that is only copied.")


class Hoarder(marl.QLearner):
    Settings = HoarderSettings

    def __init__(self, settings, controller):
        super().__init__(settings, controller)
        self.pull, self.calls = settings.pull, 0
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.heads = [nn.Sequential(nn.Linear(1, 1), nn.Dropout(0.5)) for _ in range(2)]
        self.optimisers = {
            "heads": torch.optim.Adam(nn.ModuleList(self.heads).parameters(), 0.01),
            "scale": torch.optim.SGD([self.log_scale], settings.optimiser.lr, momentum=0.9),
        }
        self.schedules = (torch.optim.lr_scheduler.StepLR(self.optimisers["heads"], 3, 0.9),)
        self.dice = [np.random.default_rng(0), random.Random(0), torch.Generator().manual_seed(0)]
        self.recent, self.smooth = deque(maxlen=5), Smoother(self)
        self.log, self.folder = logging.getLogger(__name__), Path("somewhere")

    def update(self, batch, clock):
        self.calls += 1
        self.mac.agent.favourite = 1
        if not hasattr(self, "visits"):
            self.visits, self.trace = defaultdict(int), torch.zeros(1, device=batch.device)
        self.visits[self.calls % 3, b"key"] += 1
        noise = self.dice[0].random() + self.dice[1].random()
        self.trace = 0.9 * self.trace + noise + torch.rand((), generator=self.dice[2]).item()
        own = sum((head(self.trace) - self.log_scale - 1).tanh().square() for head in self.heads)
        for optimiser in self.optimisers.values():
            optimiser.zero_grad()
        own.backward()
        for stepped in (*self.optimisers.values(), *self.schedules):
            stepped.step()
        self.recent.append(own.item())
        self.weight = self.smooth(np.mean(self.recent)) + self.pull / max(self.visits.values())
        result = super().update(batch, clock)
        result.metrics |= {"weight": self.weight, "pull": self.pull}
        result.metrics["heads_train"] = float(self.heads[0][1].training)
        return result

    def action_loss(self, batch, mask):
        td, extras = super().action_loss(batch, mask)
        return td._replace(loss=td.loss * self.weight), extras


class Forgetful(marl.QLearner):
    not_saved = ("scratch",)

    def __init__(self, settings, controller):
        super().__init__(settings, controller)
        self.turns, self.scratch, self.pool = itertools.count(), itertools.count(), []

    def update(self, batch, clock):
        self.pool = [nn.Linear(1, 1)]
        return super().update(batch, clock)
