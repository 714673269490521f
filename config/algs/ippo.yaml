# Independent PPO: each agent's critic sees its own observation only.
mac: stochastic_mac
learner: actor_critic_learner
critic_type: ac_critic
standardise_returns: True
