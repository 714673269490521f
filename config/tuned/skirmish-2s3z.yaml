# Short runs. A family shares most of its settings, which were tried on its qmix, mappo or maddpg.
qmix: &value_based
  t_max: 80_000
  test_nepisode: 64
  epsilon_anneal_time: 20_000
  updates_per_episode: 0.5
  td_lambda: 0.6
  lr: 1e-3
iql: *value_based
vdn: *value_based
qplex: *value_based
qtran: *value_based
ow_qmix: *value_based
cw_qmix: *value_based
rode:
  <<: *value_based
  role_action_spaces_update_start: 10_000
  # The attacks may fall into two roles, and then a long interval keeps a team from focusing fire.
  role_interval: 2

mappo: &on_policy
  t_max: 80_000
  test_nepisode: 64
ia2c: *on_policy
ippo: *on_policy
maa2c: *on_policy
coma: *on_policy
poca: *on_policy

maddpg: &off_policy
  t_max: 80_000
  test_nepisode: 64
  updates_per_step: 0.025
ddpg: *off_policy
facmac: *off_policy
isac: &soft
  <<: *off_policy
  # At 0.2 a step's entropy is worth more than its reward, and α has few updates in which to fall.
  temperature: 0.01
masac: *soft
