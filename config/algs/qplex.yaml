# QPLEX: a duplex dueling mixer, which constrains only the agents' advantages.
extends: iql
mixer: qplex
