# RODE: actions with like effects form roles; agents choose a role, then actions within it.
mac: rode_mac
learner: rode_learner
