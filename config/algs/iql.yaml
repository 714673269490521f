# Independent Q-learning: each agent learns its own values and ignores the others.
mac: basic_mac
learner: q_learner
mixer: null
