# Independent soft actor-critic: a stochastic policy that is paid for its entropy.
extends: ddpg
mac: stochastic_mac
learner: sac_learner
state_dependent_std: True
