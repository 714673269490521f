# A JaxMARL task: env_args.key=hanabi. One compiled call steps all the copies, so many are cheap.
env: jaxmarl

batch_size_run: 64
t_max: 2000000
log_interval: 50000
