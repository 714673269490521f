# PQN: Q(λ) on fresh rollouts. LayerNorm takes the place of the buffer and the target network.
mac: basic_mac
learner: pqn_learner
mixer: vdn
layer_norm: True
