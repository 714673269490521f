"""Every built-in component, by the name that YAML files use."""

from marl.core.registry import Registry

ENVIRONMENTS = Registry(
    "environments",
    {
        "foraging": "marl.envs.foraging:Foraging",
        "gym": "marl.envs.adapters.gym:GymEnv",
        "gymma": "marl.envs.adapters.gym:GymEnv",
        "matrix": "marl.envs.games:MatrixGame",
        "pettingzoo": "marl.envs.adapters.pettingzoo:PettingZooEnv",
        "pymarl": "marl.envs.adapters.pymarl:PyMARLEnv",
        "sc2": "marl.envs.adapters.smac:StarCraft",
        "sc2v2": "marl.envs.adapters.smac:StarCraftV2",
        "skirmish": "marl.envs.skirmish:Skirmish",
        "smaclite": "marl.envs.adapters.smac:SMACLite",
        "spread": "marl.envs.spread:Spread",
        "two_step": "marl.envs.games:TwoStep",
        "unity": "marl.envs.unity.environment:UnityEnv",
        "vmas": "marl.envs.adapters.vmas:VmasEnv",
        "warehouse": "marl.envs.warehouse:Warehouse",
    },
)
RUNNERS = Registry(
    "runners",
    {
        "episode": "marl.runners.local:LocalRunner",
        "parallel": "marl.runners.parallel:ParallelRunner",
    },
)
CONTROLLERS = Registry("controllers", {"basic_mac": "marl.controllers.value:ValueController"})
AGENTS = Registry("agents", {"rnn": "marl.nets.agents:RNNAgent"})
MIXERS = Registry(
    "mixers",
    {
        "qmix": "marl.nets.mixers.qmix:QMixer",
        "vdn": "marl.nets.mixers.vdn:VDNMixer",
    },
)
SELECTORS = Registry(
    "action_selectors", {"epsilon_greedy": "marl.controllers.selectors:EpsilonGreedy"}
)
LEARNERS = Registry("learners", {"q_learner": "marl.learners.q_learner:QLearner"})

REGISTRIES = (ENVIRONMENTS, RUNNERS, CONTROLLERS, AGENTS, MIXERS, SELECTORS, LEARNERS)
