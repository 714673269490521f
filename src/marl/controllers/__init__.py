"""Controllers: from observations to actions, one step or whole sequences at a time."""
