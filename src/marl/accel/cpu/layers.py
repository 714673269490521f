"""Reading networks as the kernels take them, and declining those that compute anything else."""

from collections.abc import Sequence

from torch import Tensor, nn

from marl.accel.witness import DeclinedError, Restated, Witness
from marl.controllers.base import Controller
from marl.controllers.network import NetworkController
from marl.nets.agents import RNNAgent
from marl.nets.critics.base import CriticInputs
from marl.nets.encoders import Encoder, StateEncoder, VectorStandardiser
from marl.nets.layers import GRU, Linear
from marl.nets.mixers.qmix import QMixer
from marl.nets.moments import RunningMoments

LINEAR, RELU = Restated(Linear, "forward"), Restated(nn.ReLU, "forward")
SEQUENCE, IDENTITY = Restated(nn.Sequential, "forward"), Restated(nn.Identity, "forward")
RELU_FUNCTION, START = Restated(nn.functional, "relu"), Restated(Controller, "start_of")
RECURRENCE = Restated(GRU, "forward", "_gates")
AGENT, QMIXER = Restated(RNNAgent, "forward", "think"), Restated(QMixer, "forward")
ENCODER = Restated(Encoder, "forward")
UNROLL = Restated(NetworkController, "unroll", "batch_inputs", "_inputs", "_encode")
WITHOUT_WEIGHTS = (
    IDENTITY,
    Restated(StateEncoder, "forward"),
    ENCODER,
    Restated(CriticInputs, "forward"),
    Restated(VectorStandardiser, "forward"),
    Restated(RunningMoments, "standardise", "_deviation"),
)

Layers = list[list[Tensor]]
"""Each layer's weights."""


def linear_layers(witness: Witness, owner: nn.Module, name: str) -> Layers:
    """Of a ``Linear``, or of an ``mlp``."""
    modules = [net := witness.attribute(owner, name)]
    if isinstance(net, nn.Sequential):
        witness.module(net, SEQUENCE)
        witness.code(RELU_FUNCTION)
        modules = witness.children(net)
    for i, module in enumerate(modules):
        witness.module(module, RELU if i % 2 else LINEAR)
    if not len(modules) % 2:
        raise DeclinedError(f"{name} does not end in a linear layer")
    return [witness.weights(layer, "weight", "bias") for layer in modules[::2]]


def gru_weights(witness: Witness, gru: nn.Module) -> list[Tensor]:
    return witness.weights(gru, "weight_ih", "weight_hh", "bias_ih", "bias_hh")


def agent_layers(witness: Witness, agent: nn.Module) -> Layers:
    """The first layer, the core, and those of the head."""
    first, head = linear_layers(witness, agent, "fc1"), linear_layers(witness, agent, "fc2")
    if witness.attribute(agent, "n_memory"):
        witness.module(gru := witness.attribute(agent, "rnn"), RECURRENCE)
        core = [gru_weights(witness, gru)]
    else:
        core = linear_layers(witness, agent, "rnn")
    layers = first + core + head
    if len(first + core) != 2 or len({layer[0].shape[:-2] for layer in layers}) > 1:
        raise DeclinedError("none is written for an agent with these layers")
    return layers


def shared_weights(witness: Witness, agent: nn.Module) -> list[Tensor]:
    """As ``agent_passes`` takes them."""
    weights = [weight for layer in agent_layers(witness, agent) for weight in layer]
    if weights[0].dim() > 2:
        raise DeclinedError("the agents don't share their weights")
    return weights


def controller_weights(witness: Witness, mac: nn.Module) -> list[Tensor]:
    """All that ``mac.unroll`` has a gradient for."""
    witness.methods(mac, UNROLL)
    witness.methods(mac, START)
    require_no_weights(witness, witness.attribute(mac, "encoder"))
    witness.module(agent := witness.attribute(mac, "agent"), AGENT)
    return only_weights_of(witness, mac, shared_weights(witness, agent))


def only_weights_of(witness: Witness, network: nn.Module, weights: list[Tensor]) -> list[Tensor]:
    """Any other, such as a learned first memory, might need a gradient that no kernel finds."""
    for module in network.modules():
        witness.see(len, module._modules)
        witness.see(len, module._parameters)
    if set(network.parameters()) != set(weights):
        raise DeclinedError(f"{type(network).__name__} has weights that the kernel lacks")
    return weights


def qmix_weights(witness: Witness, mixer: nn.Module) -> list[Tensor]:
    """As ``QMixPass`` takes them."""
    names = "hyper_w_1", "hyper_w_final", "hyper_b_1", "V"
    w1, w2, b1, v = nets = [linear_layers(witness, mixer, name) for name in names]
    if (len(w1), len(b1), len(v)) != (len(w2), 1, 2):
        raise DeclinedError("none is written for a mixer with these layers")
    return [weight for net in nets for layer in net for weight in layer]


def require_no_weights(witness: Witness, encoder: nn.Module) -> None:
    """It needs no gradient, and gives the same in a target network: no weights and no dropout."""
    require_known(witness, encoder, WITHOUT_WEIGHTS)


def require_known(witness: Witness, module: nn.Module, kinds: Sequence[Restated]) -> None:
    """It and all modules within are of these kinds, as shipped."""
    if type(module) is not nn.ModuleList:
        known = (kind for kind in kinds if isinstance(module, kind.owner))
        witness.module(module, next(known, IDENTITY))
    if isinstance(module, StateEncoder):
        witness.code(ENCODER)
    for inner in witness.children(module):
        if inner is not None:
            require_known(witness, inner, kinds)
