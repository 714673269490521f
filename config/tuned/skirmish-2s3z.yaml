rode:
  t_max: 80_000
  role_action_spaces_update_start: 10_000
  epsilon_anneal_time: 20_000
  updates_per_episode: 0.5
  td_lambda: 0.6
  lr: 1e-3
