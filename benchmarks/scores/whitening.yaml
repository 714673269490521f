# The runs behind docs/results.md: marl sweep benchmarks/scores/whitening.yaml
with:
  local_results_path: results/scores/whitening
  use_cuda: False
  save_model: False
  config: rode
  env: skirmish
  env_args.map_name: 2s3z
grid:
  whiten_embeddings: [True, False]
seeds: 3
