# Independent advantage actor-critic: one unclipped policy-gradient step on each rollout.
extends: ippo
epochs: 1
eps_clip: null
lr: 1e-3
