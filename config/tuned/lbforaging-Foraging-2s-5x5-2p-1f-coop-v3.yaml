qmix:
  t_max: 80_000
  test_interval: 10_000
  test_nepisode: 100
  log_interval: 10_000
  epsilon_anneal_time: 20_000
  obs_last_action: False
  # Rewards are sparse and most episodes time out: bootstrapping there inflates the values.
  bootstrap_on_truncation: False
  standardise_rewards: True
  td_lambda: 0.4
  lr: 1e-3
  target_update_interval_or_tau: 0.02
