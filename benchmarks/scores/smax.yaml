# The runs behind docs/results.md: marl sweep benchmarks/scores/smax.yaml
with:
  local_results_path: results/scores/smax
  use_cuda: False
  save_model_interval: 1_000_000
  keep_checkpoints: 1
  env: smax
cases:
  - {config: qmix, env_args.map_name: 2s3z, t_max: 1_000_000}
  - {config: mappo, env_args.map_name: 2s3z, t_max: 1_000_000, test_interval: 100_000}
  - {config: mappo, env_args.map_name: 3s5z, t_max: 1_000_000}
  - {config: mappo, env_args.map_name: smacv2_5_units, t_max: 10_000_000}
seeds: 3
