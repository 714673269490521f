# SMAC, on StarCraft II. Every copy is a running game, and tests start their own.
env: sc2
env_args:
  map_name: 3m

batch_size_run: 1
t_max: 2000000
test_interval: 10000
test_nepisode: 32
log_interval: 10000
