# Level-based foraging, compiled. Tasks have their names in lbforaging.
env: foraging
env_args:
  key: Foraging-8x8-2p-2f-coop-v3

batch_size_run: 8
t_max: 2000000
log_interval: 50000
