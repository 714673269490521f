# For every warehouse that has no file of its own.
mappo: &on_policy
  batch_size_run: 64
  test_interval: 500_000
  test_nepisode: 64
  test_greedy: False
  use_rnn: False
  hidden_dim: 128
  critic_hidden_dim: 64
  obs_last_action: False
  standardise_observations: True
  # Early rollouts earn nothing: standardising alone would blow the critic's noise up into a gradient.
  advantage_floor: 0.05
  standardise_returns: False
  rollout_steps: 4096
  n_minibatches: 8
  epochs: 2
  td_lambda: 0.9
  lr: 2e-3
  lr_finish: 0
  entropy_coef: 0.01
  entropy_coef_finish: 0.001
ippo: *on_policy

qmix:
  batch_size_run: 32
  test_interval: 500_000
  use_rnn: False
  obs_last_action: False
  buffer_steps: 100_000
  window: 16
  burn_in: 0
  updates_per_step: 0.004
  gamma: 0.98
  td_lambda: 0.85
  target_update_interval_or_tau: 0.05
  epsilon_anneal_time: 200_000
  lr: 1e-3
  lr_finish: 0
  standardise_observations: True
  success_share: 0.25
  epsilon_finish: 0.1
  evaluation_epsilon: 0.05
