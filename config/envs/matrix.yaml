# A one-step game. For two: nonmonotonic, climbing, penalty, unlike. For four: distinct.
env: matrix
env_args:
  game: nonmonotonic

batch_size_run: 8
batch_size: 64
updates_per_episode: 0.125
lr: 2e-3
t_max: 5000
test_interval: 1000
test_nepisode: 8
log_interval: 1000

# Uniform exploration throughout, so that the result shows what a mixer can represent.
epsilon_start: 1.0
epsilon_finish: 1.0
