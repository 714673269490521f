# The runs behind docs/results.md: marl sweep benchmarks/scores/tasks.yaml
with:
  local_results_path: results/scores/tasks
  use_cuda: False
cases:
  - {config: mappo, env: unity}
  - {config: poca, env: unity}
  - {config: iql, env: gym, env_args.key: CartPole-v1}
  - {config: ddpg, env: gym, env_args.key: Pendulum-v1, prioritised_replay: True}
  - {config: qmix, env: gym, env_args.key: "lbforaging:Foraging-2s-5x5-2p-1f-coop-v3"}
seeds: 3
