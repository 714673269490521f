# SMAClite: SMAC's fights in Python, with no game to install.
extends: gym
env: smaclite
env_args:
  map_name: 2s3z
