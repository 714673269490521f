mappo:
  test_interval: 250_000
  batch_size_run: 32
  use_rnn: False
  obs_last_action: False
  critic_hidden_dim: 64
  standardise_observations: True
  # Early rollouts earn nothing: standardising would blow the critic's noise up into a gradient.
  standardise_advantages: False
  standardise_returns: False
  entropy_coef: 0.001
  rollout_steps: 4000
  n_minibatches: 2
  td_lambda: 0.9
  lr: 1e-3
  test_greedy: False
