# The runs behind docs/results.md: marl sweep benchmarks/scores/entities.yaml
with:
  local_results_path: results/scores/entities
  use_cuda: False
  save_model_interval: 1_000_000
  keep_checkpoints: 1
  env: smax
  t_max: 600_000
  test_interval: 100_000
  test_nepisode: 256
  config: mappo
  env_args.map_name: smacv2_5_units
  env_args.entities: True
  agent: entity
  obs_agent_id: False
seeds: 3
