# Independent DDPG, and so plain DDPG with one agent. It trains on single steps.
mac: maddpg_mac
learner: maddpg_learner
critic_type: ddpg_critic

use_rnn: False
obs_last_action: False
lr: 1e-3
target_update_interval_or_tau: 0.01

window: 1
batch_size: 128
buffer_size: null
buffer_steps: 200_000
updates_per_step: 0.25
prefill_steps: 1000
