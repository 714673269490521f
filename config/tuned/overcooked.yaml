ippo: &on_policy
  batch_size_run: 64
  test_interval: 500_000
  test_nepisode: 64
  use_rnn: False
  obs_last_action: False
  critic_hidden_dim: 64
  rollout_steps: 4096
  fragment_steps: 64
  n_minibatches: 4
  epochs: 2
  lr: 1e-3
  lr_finish: 0
  grad_norm_clip: 0.5
mappo: *on_policy

qmix:
  batch_size_run: 32
  test_interval: 500_000
  use_rnn: False
  obs_last_action: False
  buffer_steps: 100_000
  window: 16
  burn_in: 0
  updates_per_step: 0.004
  gamma: 0.98
  td_lambda: 0.85
  target_update_interval_or_tau: 0.05
  epsilon_anneal_time: 200_000
  lr: 1e-3
  lr_finish: 0
  extrinsic_strength: 0.1  # a soup earns 20
