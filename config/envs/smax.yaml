# JaxMARL's SMAX, against its scripted enemies. Maps: 2s3z, 3s5z, smacv2_5_units and all its others.
extends: jaxmarl
env: smax
env_args:
  map_name: 2s3z
