"""Every built-in component, by the name that YAML files use."""

from marl.core.registry import Registry

ENVIRONMENTS = Registry(
    "environments",
    {
        "dungeon": "marl.tasks.scenes.dungeon:Dungeon",
        "foraging": "marl.tasks.foraging:Foraging",
        "gym": "marl.envs.adapters.gym:GymEnv",
        "gymma": "marl.envs.adapters.gym:GymEnv",
        "hunt": "marl.tasks.hunt:Hunt",
        "jaxmarl": "marl.envs.adapters.jaxmarl.environment:JaxMarl",
        "mamujoco": "marl.envs.adapters.mamujoco:MaMuJoCo",
        "matrix": "marl.tasks.games:MatrixGame",
        "overcooked": "marl.envs.adapters.jaxmarl.environment:Overcooked",
        "pettingzoo": "marl.envs.adapters.pettingzoo:PettingZooEnv",
        "push": "marl.tasks.scenes.push:Push",
        "pymarl": "marl.envs.adapters.pymarl:PyMARLEnv",
        "sc2": "marl.envs.adapters.smac:StarCraft",
        "sc2v2": "marl.envs.adapters.smac:StarCraftV2",
        "skirmish": "marl.tasks.skirmish:Skirmish",
        "smaclite": "marl.envs.adapters.smac:SMACLite",
        "smax": "marl.envs.adapters.jaxmarl.environment:Smax",
        "soccer": "marl.tasks.scenes.soccer:Soccer",
        "spread": "marl.tasks.spread:Spread",
        "two_step": "marl.tasks.games:TwoStep",
        "unity": "marl.unity.environment:UnityEnv",
        "vmas": "marl.envs.adapters.vmas:VmasEnv",
        "warehouse": "marl.tasks.warehouse:Warehouse",
    },
)
RUNNERS = Registry(
    "runners",
    {
        "async": "marl.runners.asynchronous:AsyncRunner",
        "episode": "marl.runners.local:LocalRunner",
        "parallel": "marl.runners.parallel:ParallelRunner",
        "ray": "marl.runners.ray:RayRunner",
    },
    base="marl.runners.base:Runner",
)
CONTROLLERS = Registry(
    "controllers",
    {
        "basic_mac": "marl.controllers.value:ValueController",
        "dcg_mac": "marl.controllers.graph:GraphController",
        "maddpg_mac": "marl.controllers.deterministic:DeterministicController",
        "rode_mac": "marl.controllers.role:RoleController",
        "stochastic_mac": "marl.controllers.stochastic:StochasticController",
        "transformer_mac": "marl.controllers.transformer:TransformerController",
    },
    base="marl.controllers.base:Controller",
)
AGENTS = Registry(
    "agents",
    {
        "entity": "marl.nets.entities:EntityAgent",
        "rnn": "marl.nets.agents:RNNAgent",
        "tarmac": "marl.nets.communication:CommunicatingAgent",
    },
    adapter="marl.compat.pymarl_networks:PyMARLAgent",
    base="marl:Agent",
)
MIXERS = Registry(
    "mixers",
    {
        "qmix": "marl.nets.mixers.qmix:QMixer",
        "qplex": "marl.nets.mixers.qplex:QPlexMixer",
        "vdn": "marl.nets.mixers.vdn:VDNMixer",
    },
    adapter="marl.compat.pymarl_networks:PyMARLMixer",
    base="marl:Mixer",
)
CRITICS = Registry(
    "critics",
    {
        "ac_critic": "marl.nets.critics.value:IndependentCritic",
        "coma_critic": "marl.nets.critics.coma:ComaCritic",
        "cv_critic": "marl.nets.critics.value:CentralCritic",
        "ddpg_critic": "marl.nets.critics.action:IndependentActionCritic",
        "maddpg_critic": "marl.nets.critics.action:CentralActionCritic",
        "pareto_critic": "marl.nets.critics.pareto:ParetoCritic",
        "poca_critic": "marl.nets.critics.poca:PocaCritic",
    },
)
SELECTORS = Registry(
    "action_selectors",
    {"epsilon_greedy": "marl.controllers.selectors:EpsilonGreedy"},
    base="marl.controllers.selectors:Selector",
)
LEARNERS = Registry(
    "learners",
    {
        "actor_critic_learner": "marl.learners.actor_critic:ActorCriticLearner",
        "dcg_learner": "marl.learners.dcg:DCGLearner",
        "happo_learner": "marl.learners.happo:HappoLearner",
        "maddpg_learner": "marl.learners.ddpg:DDPGLearner",
        "mat_learner": "marl.learners.mat:MATLearner",
        "pqn_learner": "marl.learners.pqn:PQNLearner",
        "q_learner": "marl.learners.q_learner:QLearner",
        "qtran_learner": "marl.learners.qtran:QTranLearner",
        "rode_learner": "marl.learners.rode:RodeLearner",
        "sac_learner": "marl.learners.sac:SACLearner",
        "weighted_q_learner": "marl.learners.weighted_qmix:WeightedQLearner",
    },
    base="marl:Learner",
)
FEEDS = Registry(
    "feeds",
    {
        "fresh": "marl.learners.feeds.fresh:FreshFeed",
        "replay": "marl.learners.feeds.replay:ReplayFeed",
    },
    base="marl:Feed",
)
BONUSES = Registry("reward_bonuses", {}, base="marl:RewardBonus")

REGISTRIES = (
    *(ENVIRONMENTS, RUNNERS, CONTROLLERS, AGENTS, MIXERS, CRITICS, SELECTORS, LEARNERS),
    *(FEEDS, BONUSES),
)
