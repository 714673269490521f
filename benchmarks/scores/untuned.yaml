# The runs behind docs/results.md: marl sweep benchmarks/scores/untuned.yaml
with:
  local_results_path: results/scores/untuned
  use_cuda: False
  save_model: False
  use_tensorboard: False
  env: skirmish
cases:
  - {config: happo, t_max: 20_000}
  - {config: mat, t_max: 20_000}
  - {config: dcg, t_max: 50_000}
  - {config: pqn, t_max: 100_000}
  - {config: pac, t_max: 100_000}
seeds: 3
