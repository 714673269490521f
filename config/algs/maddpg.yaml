# MADDPG: each agent's critic sees the state and every action. Discrete ones use Gumbel-softmax.
extends: ddpg
critic_type: maddpg_critic
