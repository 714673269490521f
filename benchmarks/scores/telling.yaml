# The runs behind docs/results.md: marl sweep benchmarks/scores/telling.yaml
with:
  local_results_path: results/scores/telling
  use_cuda: False
  save_model: False
  use_tensorboard: False
  env: matrix
  batch_size_run: 64
  test_nepisode: 64
cases:
  - {config: happo, env_args.game: unlike, t_max: 1500}
  - {config: mappo, env_args.game: unlike, t_max: 1500, obs_agent_id: False}
  - &distinct {config: mat, env_args.game: distinct, t_max: 3200, batch_size: 128, obs_agent_id: False}
  - {<<: *distinct, config: mappo}
  - {config: pac, env_args.game: climbing}
  - {config: maa2c, env_args.game: climbing}
  - {config: pac, env_args.game: penalty}
  - {config: maa2c, env_args.game: penalty}
  - {config: pqn, env: two_step, mixer: qmix, td_lambda: 0, batch_size: 64, lr: 5e-3}
seeds: 5
