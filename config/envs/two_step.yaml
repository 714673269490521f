# The QMIX paper's game. The best return is 8; a sum of utilities settles for 7.
env: two_step

batch_size_run: 8
updates_per_episode: 0.5
target_update_interval_or_tau: 50
t_max: 4000
test_interval: 1000
test_nepisode: 8
log_interval: 1000

# Uniform exploration throughout, so that the result shows what a mixer can represent.
epsilon_start: 1.0
epsilon_finish: 1.0
