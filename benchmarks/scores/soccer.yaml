# The runs behind docs/results.md: marl sweep benchmarks/scores/soccer.yaml
with:
  local_results_path: results/scores/soccer
  use_cuda: False
  save_model_interval: 500_000
  save_buffer: False
  config: vdn
  env: soccer
  self_play: True
  save_steps: 200_000
  swap_steps: 200_000  # a match keeps its opponent, and each one in play costs a call a step
cases:
  - {env_args.teams: alike}
  - env_args.teams: unlike
    t_max: 3_000_000
    behaviours.Striker.team_change: 1_600_000
    behaviours.Goalie.team_change: 200_000
seeds: 3
