# The runs behind docs/results.md: marl sweep benchmarks/scores/smax-untuned.yaml
with:
  local_results_path: results/scores/smax-untuned
  use_cuda: False
  save_model: False
  config: mappo
  env: smax
  t_max: 2_000_000
grid:
  env_args.map_name: [6h_vs_8z, 3s5z_vs_3s6z, 10m_vs_11m]
seeds: 1
