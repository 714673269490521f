# Tests are played as in Papoudakis et al. (2021): with ε = 0.05, or drawing from the policy.
qmix:
  t_max: 1_200_000
  test_interval: 50_000
  test_nepisode: 100
  epsilon_anneal_time: 200_000
  batch_size_run: 32
  obs_last_action: False
  standardise_observations: True
  standardise_rewards: True
  # Rewards are sparse and most early episodes time out: bootstrapping there inflates the values.
  bootstrap_on_truncation: False
  td_lambda: 0.6
  lr: 6e-4
  target_update_interval_or_tau: 0.02
  updates_per_step: 0.01
  evaluation_epsilon: 0.05
mappo:
  t_max: 1_500_000
  test_interval: 100_000
  test_nepisode: 100
  log_interval: 100_000
  save_model_interval: 500_000
  batch_size_run: 64
  use_rnn: False
  obs_last_action: False
  critic_hidden_dim: 64
  standardise_observations: True
  bootstrap_on_truncation: False
  rollout_steps: 3200
  n_minibatches: 4
  td_lambda: 0.8
  lr: 2e-3
  test_greedy: False
