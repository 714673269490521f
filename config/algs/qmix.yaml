# QMIX: the team's value is a monotonic, state-dependent mix of the agents' values.
extends: iql
mixer: qmix
