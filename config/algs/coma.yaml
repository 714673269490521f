# COMA: a counterfactual baseline sums out one agent's action while the others' stay fixed.
extends: ia2c
critic_type: coma_critic
critic_epochs: 4
td_lambda: 0.8
