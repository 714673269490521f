# For the stand-in player only; a build or the editor never gets these.
qmix:
  t_max: 12_000
  test_interval: 6000
  log_interval: 6000
  epsilon_anneal_time: 10_000
  td_lambda: 0.6
mappo:
  t_max: 60_000
  test_nepisode: 64
poca:
  t_max: 60_000
  test_nepisode: 64
