# The runs behind docs/results.md: marl sweep benchmarks/scores/games.yaml
with:
  local_results_path: results/scores/games
  use_cuda: False
  env: matrix
cases:
  - {config: qtran}
  - {config: ow_qmix}
  - {config: cw_qmix}
  - {config: qplex}
  - {config: qplex, qplex_weight_floor: 0, qplex_margin: 0}
  - {config: qmix}
  - {config: vdn}
  - {config: qmix, env: two_step}
  - {config: vdn, env: two_step}
seeds: 5
