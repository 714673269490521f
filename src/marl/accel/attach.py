"""Which method each plan stands in for. As a program, it renews ``fingerprints.json``."""

import json
from operator import call

from torch import nn

from marl.accel import fingerprints
from marl.accel.cpu import (
    acting,
    actor_critic,
    adam,
    images,
    max_plus,
    networks,
    q_learning,
    shares,
    spare_cores,
)
from marl.accel.stand_in import Plan, stand_in
from marl.accel.witness import Restated
from marl.controllers.network import NetworkController
from marl.controllers.stochastic import StochasticController
from marl.core.backend import Backend
from marl.learners.actor_critic import ActorCriticLearner
from marl.learners.base import Learner
from marl.learners.q_learner import QLearner
from marl.nets.agents import RNNAgent
from marl.nets.encoders import PatchEncoder
from marl.nets.layers import GRU
from marl.nets.mixers.qmix import QMixer
from marl.ops.max_plus import Graph

PLANS: list[tuple[type, str, Plan]] = [
    (QLearner, "action_loss", q_learning.action_loss),
    (QLearner, "update", q_learning.update),
    (ActorCriticLearner, "policy_loss", actor_critic.policy_loss),
    (ActorCriticLearner, "critic_loss", actor_critic.critic_loss),
    (ActorCriticLearner, "update", actor_critic.update),
    (NetworkController, "step", acting.step),
    (StochasticController, "sample", acting.sample),
    (RNNAgent, "forward", networks.agent),
    (QMixer, "forward", networks.qmixer),
    (GRU, "forward", networks.gru),
    (PatchEncoder, "patch_features", networks.patch_features),
    (Graph, "max_plus", max_plus.plan),
]


def attach(root: object) -> Backend:
    parts = [root] if isinstance(root, Learner) else []
    held = root.networks().values() if isinstance(root, Learner) else [root]
    stand_ins = []
    for part in [*parts, *nn.ModuleList(held).modules()]:  # type: ignore[arg-type]
        for kind, name, plan in PLANS:
            if isinstance(part, kind) and name not in vars(part):
                stand_ins.append(stand_in(part, name, plan))
        if acting.is_epsilon_greedy(part) and "act" not in vars(part):
            stand_ins.append(stand_in(part, "act", acting.act))
        if images.has_convolutions(part) and "forward" not in vars(part):
            stand_ins.append(stand_in(part, "forward", images.in_shares))
    for optimiser in (own for learner in parts for own in learner._optimisers_so_far()):
        if adam.is_adam(optimiser) and "_follow_gradients" not in vars(optimiser):
            stand_ins.append(stand_in(optimiser, "_follow_gradients", adam.follow_gradients))
    if parts:  # an actor's process keeps to one core
        spare_cores.allow(True)
        shares.keep_freed_memory()
    kernels = dict.fromkeys(one.label for one in stand_ins if one.kernel())
    return Backend([*kernels], {one.label: one.why_not for one in stand_ins if one.why_not})


def present_fingerprints() -> dict[str, str]:
    found: dict[str, str] = {}
    for restated in Restated.every:
        for name in restated.names:
            found |= fingerprints.of_method(restated.owner, name, call)
    return dict(sorted(found.items()))


if __name__ == "__main__":
    fingerprints.FILE.write_text(json.dumps(present_fingerprints(), indent=0) + "\n", "utf-8")
