# Any Gymnasium task: env_args.key=CartPole-v1, or lbforaging:Foraging-8x8-2p-2f-coop-v3.
env: gym

batch_size_run: 8
t_max: 2000000
log_interval: 50000
