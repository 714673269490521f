# A class with PyMARL's MultiAgentEnv interface: env_args.key=my_package.envs:MyEnv.
extends: gym
env: pymarl
