# The robot warehouse, compiled. Tasks have their names in rware.
env: warehouse
env_args:
  key: rware-tiny-2ag-v2

batch_size_run: 8
t_max: 5000000
log_interval: 100000
