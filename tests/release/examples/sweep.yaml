# Three algorithms and two learning rates, with three seeds each: marl sweep examples/sweep.yaml
with:
  env: two_step
  t_max: 10_000
  test_interval: 1000
  local_results_path: results/example-sweep
grid:
  config: [iql, vdn, qmix]
  lr: [5e-4, 2e-3]
seeds: 3
