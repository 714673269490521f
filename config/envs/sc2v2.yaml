# SMACv2, on StarCraft II.
extends: sc2
env: sc2v2
env_args:
  map_name: protoss_5_vs_5

t_max: 10000000
