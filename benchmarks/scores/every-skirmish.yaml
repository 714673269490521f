# The runs behind docs/results.md: marl sweep benchmarks/scores/every-skirmish.yaml
with:
  local_results_path: results/scores/every-skirmish
  use_cuda: False
  env: skirmish
  env_args.map_name: 2s3z
  keep_checkpoints: 1
grid:
  config: [
    iql, vdn, qmix, qplex, qtran, ow_qmix, cw_qmix, rode,
    ia2c, ippo, maa2c, mappo, coma, poca,
    ddpg, maddpg, facmac, isac, masac
  ]
seeds: 3
