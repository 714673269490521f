# Random play scores once in some 80,000 steps, and once in 20,000 if it keeps its actions up for a few.
vdn:
  t_max: 4_000_000
  batch_size_run: 64
  test_interval: 500_000
  test_nepisode: 64
  test_at_start: False
  use_rnn: False
  hidden_dim: 128
  obs_last_action: False
  exploration_hold: 3
  epsilon_finish: 0.1
  epsilon_anneal_time: 2_000_000
  buffer_size: 600_000  # so that only the steps limit it
  buffer_steps: 600_000
  window: 16
  burn_in: 0
  # Only the goals that it scores are replayed more, so a larger share makes values too hopeful.
  success_share: 0.15
  updates_per_step: 0.004
  gamma: 0.98
  td_lambda: 0.7
  target_update_interval_or_tau: 0.04
  lr: 1e-3
  lr_finish: 1e-4
