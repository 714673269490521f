# The runs behind docs/results.md: marl sweep benchmarks/scores/foraging.yaml
with:
  local_results_path: results/scores/foraging
  use_cuda: False
  env: foraging
  keep_checkpoints: 1
grid:
  config: [qmix, mappo]
  env_args.key: [Foraging-8x8-2p-2f-coop-v3, Foraging-2s-8x8-2p-2f-coop-v3]
seeds: 3
