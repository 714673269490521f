# The runs behind docs/results.md: marl sweep benchmarks/scores/cheetah.yaml
with:
  local_results_path: results/scores/cheetah
  use_cuda: False
  save_model_interval: 1_000_000
  keep_checkpoints: 1
  env: mamujoco
cases:
  - {config: happo, t_max: 1_000_000}
  - {config: mappo, t_max: 2_000_000}
seeds: 3
