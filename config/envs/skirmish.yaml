# A team fight in the style of SMAC. Maps: 3m, 8m, 2s3z, 5m_vs_6m, MMM.
env: skirmish
env_args:
  map_name: 3m

batch_size_run: 8
t_max: 200000
log_interval: 10000
