# Heterogeneous-agent PPO: agents with weights of their own are updated in turn.
extends: mappo
learner: happo_learner
share_parameters: False
obs_agent_id: False
