# The runs behind docs/results.md: marl sweep benchmarks/scores/cheetah.yaml
with:
  local_results_path: results/scores/cheetah
  use_cuda: False
  save_model_interval: 1_000_000
  keep_checkpoints: 1
  env: mamujoco
  t_max: 2_000_000
grid:
  config: [happo, mappo]
seeds: 3
