# A VMAS scenario: env_args.key=navigation. One simulator steps all the copies, so many are cheap.
extends: gym
env: vmas

batch_size_run: 64
