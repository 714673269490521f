# For every warehouse that has no file of its own.
mappo: &on_policy
  batch_size_run: 64
  test_interval: 500_000
  test_nepisode: 64
  test_greedy: False
  use_rnn: False
  hidden_dim: 128
  critic_hidden_dim: 64
  obs_last_action: False
  standardise_observations: True
  # Early rollouts earn nothing: standardising alone would blow the critic's noise up into a gradient.
  advantage_floor: 0.05
  standardise_returns: False
  rollout_steps: 4096
  n_minibatches: 8
  epochs: 2
  td_lambda: 0.9
  lr: 2e-3
  lr_finish: 0
  entropy_coef: 0.01
  entropy_coef_finish: 0.001
ippo: *on_policy
