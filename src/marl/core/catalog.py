"""Every built-in component, by the name that YAML files use."""

from marl.core.registry import Registry

ENVIRONMENTS = Registry(
    "environments",
    {
        "gym": "marl.envs.adapters.gym:GymEnv",
        "gymma": "marl.envs.adapters.gym:GymEnv",
        "skirmish": "marl.envs.skirmish:Skirmish",
        "two_step": "marl.envs.games:TwoStep",
        "unity": "marl.envs.unity.environment:UnityEnv",
    },
)
RUNNERS = Registry("runners", {"episode": "marl.runners.local:LocalRunner"})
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
