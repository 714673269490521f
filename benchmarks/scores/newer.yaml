# The runs behind docs/results.md: marl sweep benchmarks/scores/newer.yaml
with:
  local_results_path: results/scores/newer
  use_cuda: False
  save_model_interval: 1_000_000
  keep_checkpoints: 1
  env: smax
  t_max: 600_000
  test_interval: 100_000
  test_nepisode: 256
grid:
  config: [qmix, pqn, mappo, happo, mat]
  env_args.map_name: [2s3z, smacv2_5_units]
seeds: 3
