# The runs behind docs/results.md: marl sweep benchmarks/scores/warehouse-4ag.yaml
with:
  local_results_path: results/scores/warehouse-4ag
  use_cuda: False
  config: mappo
  env: warehouse
  env_args.key: rware-tiny-4ag-v2
  t_max: 4_000_000
  save_model_interval: 1_000_000
  keep_checkpoints: 1
seeds: 3
