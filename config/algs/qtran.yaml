# QTRAN-base: an unrestricted joint value, and a sum of utilities that shares its best action.
mac: basic_mac
learner: qtran_learner
