# Does runner=async learn as much in the same steps? Both runners play as many copies in all.
#   marl sweep benchmarks/asynchronous.yaml && marl ls results/asynchronous
with:
  local_results_path: results/asynchronous
  use_cuda: False
  t_max: 12_000
  test_interval: 4000
  log_interval: 4000
  test_nepisode: 20
cases:
  - {config: qmix, env: skirmish, epsilon_anneal_time: 10_000, td_lambda: 0.6}
  - {config: qmix, env: skirmish, epsilon_anneal_time: 10_000, td_lambda: 0.6,
     runner: async, n_actors: 4, batch_size_run: 2}
  - {config: ddpg, env: gym, env_args.key: Pendulum-v1}
  - {config: ddpg, env: gym, env_args.key: Pendulum-v1,
     runner: async, n_actors: 4, batch_size_run: 1}
seeds: 3
