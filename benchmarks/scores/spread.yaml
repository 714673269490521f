# The runs behind docs/results.md: marl sweep benchmarks/scores/spread.yaml
with:
  local_results_path: results/scores/spread
  use_cuda: False
  env: pettingzoo
  env_args.key: mpe2.simple_spread_v4
  env_args.kwargs.continuous_actions: True
grid:
  config: [maddpg, facmac, masac, mappo]
seeds: 3
