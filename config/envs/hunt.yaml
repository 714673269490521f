# The DCG paper's predators and prey, where catching alone is punished. The best return is 40.
env: hunt
env_args:
  n_agents: 8
  size: 10

batch_size_run: 16
t_max: 300000
log_interval: 25000
