# Short runs, for continuous actions.
maddpg: &off_policy
  t_max: 40_000
  test_interval: 20_000
  test_nepisode: 100
  log_interval: 10_000
  gamma: 0.9
  updates_per_step: 0.1
  standardise_rewards: True
  standardise_observations: True
facmac: *off_policy
masac: *off_policy
mappo:
  t_max: 40_000
  test_interval: 20_000
  test_nepisode: 100
  log_interval: 10_000
  gamma: 0.9
  use_rnn: False
  obs_last_action: False
  standardise_observations: True
  batch_size: 32
  n_minibatches: 2
  td_lambda: 0.8
  lr: 2e-3
  entropy_coef: 0
