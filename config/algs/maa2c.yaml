# Multi-agent advantage actor-critic: the critic sees the global state.
extends: ia2c
critic_type: cv_critic
