# The runs behind docs/results.md: marl sweep benchmarks/scores/hunt.yaml
with:
  local_results_path: results/scores/hunt
  use_cuda: False
  save_model: False
  use_tensorboard: False
  env: hunt
  scene_defaults: False
  t_max: 400_000
  batch_size_run: 32
  test_nepisode: 32
  test_interval: 200_000
  test_at_start: False
  use_rnn: False
  window: 4
  burn_in: 0
  updates_per_step: 0.01
  lr: 2e-3
  lr_finish: 1e-4
  td_lambda: 0.5
  gamma: 0.95
  target_update_interval_or_tau: 0.05
  epsilon_anneal_time: 30_000
cases:
  - {config: dcg, message_rounds: 4}
  - {config: qmix}
seeds: 5
