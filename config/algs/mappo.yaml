# Multi-agent PPO: the critic sees the global state.
extends: ippo
critic_type: cv_critic
