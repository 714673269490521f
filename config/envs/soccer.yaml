# A stand-in of the sizes of SoccerTwos, or with teams=unlike of StrikersVsGoalie.
env: soccer
batch_size_run: 8
obs_agent_id: False  # as under env=unity
