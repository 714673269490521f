# One setting for every map. Small networks without memory, since a CPU's time goes to them.
mappo: &on_policy
  batch_size_run: 128
  test_interval: 500_000
  test_nepisode: 512
  use_rnn: False
  hidden_dim: 128
  obs_last_action: False
  standardise_observations: True
  rollout_steps: 4096
  fragment_steps: 32
  n_minibatches: 4
  epochs: 2
  td_lambda: 0.85
  lr: 3e-3
  lr_finish: 0
  entropy_coef: 0.015
  entropy_coef_finish: 0.002
  grad_norm_clip: 0.5
ippo: *on_policy
happo: *on_policy
mat:
  <<: *on_policy
  hidden_dim: 64
  lr: 1e-3

pqn:
  batch_size_run: 128
  test_interval: 500_000
  test_nepisode: 512
  use_rnn: False
  hidden_dim: 128
  obs_last_action: False
  standardise_observations: True
  # A hit earns about 0.01. Without these four, the errors of the values outweigh it, and teams run away.
  extrinsic_strength: 10
  bootstrap_on_truncation: False
  gamma: 0.98
  td_lambda: 0.85
  epsilon_anneal_time: 100_000
  lr: 1e-3
  lr_finish: 0
  rollout_steps: 2048
  fragment_steps: 32
  n_minibatches: 16
  epochs: 2
qmix:
  batch_size_run: 64
  test_interval: 500_000
  test_nepisode: 512
  use_rnn: False
  hidden_dim: 128
  obs_last_action: False
  standardise_observations: True
  extrinsic_strength: 10
  bootstrap_on_truncation: False
  gamma: 0.98
  td_lambda: 0.85
  epsilon_anneal_time: 100_000
  lr: 1e-3
  lr_finish: 0
  buffer_steps: 50_000
  window: 16
  burn_in: 0
  updates_per_step: 0.004
  target_update_interval_or_tau: 0.05
