# Multi-agent soft actor-critic: each agent's critics see the state and every action.
extends: isac
critic_type: maddpg_critic
