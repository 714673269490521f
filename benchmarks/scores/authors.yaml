# The runs behind docs/results.md: marl sweep benchmarks/scores/authors.yaml
with:
  local_results_path: results/scores/authors
  use_cuda: False
  save_model: False
  env: skirmish
  env_args.map_name: 2s3z
cases:
  - {config: rode}
  - {config: rode, whiten_embeddings: False}
  - {config: facmac}
  - {config: facmac, reg: 0}
seeds: 3
