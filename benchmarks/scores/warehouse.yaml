# The runs behind docs/results.md: marl sweep benchmarks/scores/warehouse.yaml
with:
  local_results_path: results/scores/warehouse
  use_cuda: False
  config: mappo
  env: warehouse
  env_args.key: rware-tiny-2ag-v2
  save_model_interval: 1_000_000
  keep_checkpoints: 1
seeds: 3
