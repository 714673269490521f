# Optimistically weighted QMIX: underestimates count fully, and overestimates little.
mac: basic_mac
learner: weighted_q_learner
weighting: optimistic
