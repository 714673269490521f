# What every run starts from. Above it come the environment's file, the algorithm's file, tuned
# settings and the command line. Each component's own keys (lr, hidden_dim, ...) have defaults
# too and may be set in any of these: see docs/reference.md, or run `print_config`.

name: custom
label: ""
seed: null  # drawn at random
t_max: 200_000
env_parameters: {}
scene_defaults: True

runner: episode
mac: basic_mac
learner: q_learner

log_interval: 10_000
runner_log_interval: null
learner_log_interval: null
use_tensorboard: True
use_wandb: False
wandb_team: null
wandb_project: null
wandb_mode: offline
wandb_save_model: False
local_results_path: results

render: False
save_replay: False

save_model: True
save_model_interval: 100_000
save_buffer: True
keep_checkpoints: null
checkpoint_path: null
load_step: 0
evaluate: False
init_from: null
critic_from: null

backend: auto
precision: float32
use_cuda: True
n_threads: 1
