# MaMuJoCo: a robot and how its joints are divided, such as env_args.key=Ant-4x2.
extends: gym
env: mamujoco
env_args:
  key: HalfCheetah-2x3
