# FACMAC: the agents' critics are mixed into one value, which all policies climb together.
extends: ddpg
mixer: qmix
reg: null  # its authors penalise no logits
