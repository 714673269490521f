# Multi-Agent Transformer: the agents choose in turn, and each sees the choices before its own.
extends: mappo
mac: transformer_mac
learner: mat_learner
orthogonal_init: True
output_gain: 1.0  # the agent network gives embeddings here, and not logits
lr: 5e-4  # the authors'; with larger steps a decoder that has grown sure overshoots
