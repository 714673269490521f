# JaxMARL's Overcooked. Layouts: cramped_room, asymm_advantages, coord_ring, forced_coord, counter_circuit.
extends: jaxmarl
env: overcooked
env_args:
  layout: cramped_room

t_max: 5000000
# Its shaped reward fades out as in JaxMARL's own runs. Tests never count it.
env_parameters:
  shaping: {start: 1, finish: 0, steps: 2500000}
