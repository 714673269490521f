"""Cooperative multi-agent reinforcement learning.

The names here are the public interface; modules beneath may change between releases. Each is
imported when first used, so that an environment in a worker process never loads torch.
"""

import importlib
from typing import Any

from marl.moved import forward_imports

__version__ = "0.1.0"
forward_imports()

_PUBLIC = {
    "marl.core.specs": ("ActionSpec", "EnvSpec", "Sensor"),
    "marl.core.settings": ("group", "setting"),
    "marl.core.errors": ("MarlError", "SettingError"),
    "marl.core.clock": ("Clock",),
    "marl.core.batch": ("EpisodeBatch",),
    "marl.core.transforms": ("OneHot",),
    "marl.data.buffer": ("ReplayBuffer",),
    "marl.envs.contract": ("Actions", "EnvContext", "Environment", "EnvSettings", "Rows"),
    "marl.envs.lockstep": ("LockstepEnvironment", "Outcomes"),
    "marl.nets.layers": ("GRU", "Linear"),
    "marl.envs.team": ("Observation", "Outcome", "TeamEnv"),
    "marl.envs.split": ("TeamsSettings",),
    "marl.envs.wrappers": ("WrapperSettings",),
    "marl.nets.agents": ("Agent", "AgentContext", "AgentOutput", "AgentSizes", "RNNAgent"),
    "marl.nets.encoders": ("EncoderSettings", "StateEncoder"),
    "marl.nets.mixers.base": ("Mixer", "MixerContext"),
    "marl.nets.mixers.qmix": ("QMixer",),
    "marl.nets.mixers.vdn": ("VDNMixer",),
    "marl.nets.critics.base": ("ActionCritic", "Assessment", "ValueCritic"),
    "marl.controllers.deterministic": ("DeterministicController",),
    "marl.controllers.stochastic": ("StochasticController",),
    "marl.controllers.value": ("ValueController",),
    "marl.learners.base": ("Learner", "Loss", "Supports", "UpdateResult"),
    "marl.learners.optimiser": ("Optimiser", "OptimiserSettings"),
    "marl.learners.feeds.fresh": ("FreshFeed", "RolloutSettings"),
    "marl.learners.feeds.replay": ("ReplayFeed", "ReplaySettings"),
    "marl.learners.feeds.base": ("Feed",),
    "marl.core.collection": ("Demand",),
    "marl.learners.q_learner": ("QLearner",),
    "marl.learners.actor_critic": ("ActorCriticLearner",),
    "marl.learners.ddpg": ("DDPGLearner",),
    "marl.learners.sac": ("SACLearner",),
    "marl.learners.returns": ("Returns", "ReturnSettings"),
    "marl.learners.bonus": ("RewardBonus",),
    "marl.checkpoints.policy": ("Policy", "load_policy"),
    "marl.experiment.calls": ("evaluate",),
    "marl.sweeps.calls": ("train",),
    "marl.experiment.callbacks": ("Callback",),
    "marl.experiment.handle": ("Run",),
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name == "results":
        return importlib.import_module("marl.results")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'marl' has no attribute '{name}'")
    return getattr(importlib.import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
