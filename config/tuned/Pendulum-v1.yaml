ddpg:
  t_max: 15_000
  test_interval: 5000
  test_nepisode: 100
  log_interval: 5000
  batch_size_run: 4
  updates_per_step: 0.5
