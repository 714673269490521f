# Short runs. Each family shares its settings, which were tried on its qmix, mappo or maddpg.
qmix: &value_based
  <<: &short
    t_max: 80_000
    test_interval: 10_000
    test_nepisode: 100
    log_interval: 10_000
    gamma: 0.9
    standardise_observations: True
  standardise_rewards: True
  epsilon_anneal_time: 20_000
  updates_per_episode: 0.5
  td_lambda: 0.6
  lr: 1e-3
  target_update_interval_or_tau: 0.02
iql: *value_based
vdn: *value_based
qplex: *value_based
qtran: *value_based
ow_qmix: *value_based
cw_qmix: *value_based
rode:
  <<: *value_based
  role_action_spaces_update_start: 10_000

mappo: &on_policy
  <<: *short
  td_lambda: 0.8
  lr: 2e-3
ia2c: *on_policy
ippo: *on_policy
maa2c: *on_policy
coma: *on_policy
poca: *on_policy

maddpg: &off_policy
  <<: *short
  standardise_rewards: True
  updates_per_step: 0.05
ddpg: *off_policy
facmac: *off_policy
isac: *off_policy
masac: *off_policy
