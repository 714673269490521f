"""Building a run from its settings, the training loop, and its reports."""
