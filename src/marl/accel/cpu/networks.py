"""Plans that make a network one step of autograd, under any loss."""

from typing import Any

import torch
from torch import Tensor

from marl.accel import cuda
from marl.accel.cpu import layers, step_kernels
from marl.accel.cpu.agent_passes import GRUPass, agent_pass, require_gru_shapes
from marl.accel.cpu.autograd import run_pass
from marl.accel.cpu.patches import WIDTH, PatchPass
from marl.accel.cpu.qmix_pass import QMixPass
from marl.accel.cpu.tensors import array, kernels_serve, require_cpu
from marl.accel.stand_in import Kernel
from marl.accel.witness import DeclinedError, Restated, Witness
from marl.nets.agents import AgentContext, AgentOutput, RNNAgent
from marl.nets.encoders import PatchEncoder
from marl.nets.layers import GRU
from marl.nets.mixers.base import MixerContext
from marl.nets.mixers.qmix import QMixer

PATCHES = Restated(PatchEncoder, "patch_features")


def agent(witness: Witness, agent: RNNAgent) -> Kernel:
    """Rows at which nobody is alive are skipped, and their outputs are zero."""
    witness.methods(agent, layers.AGENT)
    weights = require_cpu(witness, layers.shared_weights(witness, agent))
    kind = agent_pass(weights)

    def forward(x: Tensor, memory: Tensor, context: AgentContext) -> Any:
        if not kernels_serve(x) or x.dim() != 4 or not x.numel():
            return NotImplemented
        outputs, features = run_pass(kind, (x, context.alive, memory, context.acts), weights)
        return AgentOutput(outputs, features, features[:, -1] if agent.n_memory else memory)

    return forward


def qmixer(witness: Witness, mixer: QMixer) -> Kernel:
    witness.methods(mixer, layers.QMIXER)
    weights = require_cpu(witness, layers.qmix_weights(witness, mixer))

    def forward(utilities: Tensor, context: MixerContext) -> Any:
        if not kernels_serve(utilities):
            return NotImplemented
        inputs = utilities, mixer.state(context.batch), context.batch["filled"]
        return run_pass(QMixPass, inputs, weights)[0]

    return forward


def gru(witness: Witness, layer: GRU) -> Kernel:
    witness.methods(layer, layers.RECURRENCE)
    own = layers.gru_weights(witness, layer)

    def forward(x: Tensor, h0: Tensor, advance: Tensor) -> Tensor:
        weights = own if own[0].dim() == 3 else [weight[None] for weight in own]
        if not kernels_serve(x):
            return cuda.gru(x, h0, advance, weights)
        if x.shape[1] > 1 or torch.is_grad_enabled():
            return run_pass(GRUPass, (x, h0, advance), weights)[0]
        require_gru_shapes(x, h0, advance, weights[1])
        given = array(x[:, 0]), array(h0), array(advance[:, 0]), tuple(map(array, weights))
        return torch.from_numpy(step_kernels.gru_step(*given))

    return forward


def patch_features(witness: Witness, encoder: PatchEncoder) -> Kernel:
    witness.methods(encoder, PATCHES)
    weights = require_cpu(witness, witness.weights(encoder, "weight", "bias"))
    if len(weights[0]) != WIDTH:
        raise DeclinedError(f"its kernel is for {WIDTH} features a patch")

    def features(images: Tensor) -> Any:
        if images.dtype != torch.uint8 or images.dim() < 5 or encoder.full_scale != 255:
            return NotImplemented
        return run_pass(PatchPass, (images,), weights)[0]

    return features
