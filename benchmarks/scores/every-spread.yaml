# The runs behind docs/results.md: marl sweep benchmarks/scores/every-spread.yaml
with:
  local_results_path: results/scores/every-spread
  use_cuda: False
  env: spread
  keep_checkpoints: 1
grid:
  config: [
    iql, vdn, qmix, qplex, qtran, ow_qmix, cw_qmix, rode,
    ia2c, ippo, maa2c, mappo, coma, poca,
    ddpg, maddpg, facmac, isac, masac
  ]
seeds: 3
