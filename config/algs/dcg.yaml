# Deep coordination graphs: pairs of agents have payoffs, and max-plus finds the best joint action.
mac: dcg_mac
learner: dcg_learner
