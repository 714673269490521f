# The runs behind docs/results.md: marl sweep benchmarks/scores/overcooked.yaml
with:
  local_results_path: results/scores/overcooked
  use_cuda: False
  save_model_interval: 1_000_000
  keep_checkpoints: 1
  config: ippo
  env: overcooked
seeds: 3
