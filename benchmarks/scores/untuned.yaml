# The runs behind docs/results.md: marl sweep benchmarks/scores/untuned.yaml
with:
  local_results_path: results/scores/untuned
  use_cuda: False
  save_model: False
  use_tensorboard: False
  env: skirmish
  t_max: 60_000
grid:
  config: [happo, pqn, mat, pac, dcg]
seeds: 3
