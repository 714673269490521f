# Pareto actor-critic: an action is judged as if the teammates had made the best of it.
extends: ia2c
critic_type: pareto_critic
critic_hidden_dim: 64
critic_epochs: 4

# The critic can only hope for joint actions that it has seen, so the first policies stay wide.
entropy_coef: 0.5
entropy_coef_finish: 0.01
anneal_time: 50_000
