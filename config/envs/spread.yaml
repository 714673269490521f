# mpe2's simple_spread, compiled.
env: spread
env_args:
  n_agents: 3
  continuous_actions: false

batch_size_run: 8
t_max: 1000000
log_interval: 25000
