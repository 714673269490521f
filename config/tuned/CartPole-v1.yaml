iql:
  t_max: 60_000
  test_interval: 5000
  test_nepisode: 20
  log_interval: 10_000
  batch_size_run: 4
  use_rnn: False
  obs_last_action: False
  hidden_dim: 128
  standardise_observations: True
  epsilon_anneal_time: 10_000
  window: 8
  updates_per_step: 0.1
  td_lambda: 0.7
  lr: 1e-3
  target_update_interval_or_tau: 50
