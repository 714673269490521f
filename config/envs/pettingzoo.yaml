# A task of PettingZoo's parallel API: env_args.key=mpe2.simple_spread_v4.
extends: gym
env: pettingzoo
